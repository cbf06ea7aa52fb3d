//! The GPU backend, compiled against wgpu 31.

pub(crate) use ::wgpu31 as wgpu;

#[allow(clippy::duplicate_mod)]
#[path = "gpu/mod.rs"]
pub(crate) mod gpu;

/// Submits, and returns the submission's index unless it was refused.
#[cfg(not(target_family = "wasm"))]
fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer) -> Option<wgpu::SubmissionIndex> {
    queue.submit([commands])
}
