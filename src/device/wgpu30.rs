//! The GPU backend, compiled against wgpu 30.

pub(crate) use ::wgpu30 as wgpu;

#[allow(clippy::duplicate_mod)]
#[path = "gpu/mod.rs"]
#[cfg_attr(feature = "wgpu-31", allow(dead_code))] // The newest version opens devices.
pub(crate) mod gpu;

/// Submits, and returns the submission's index unless it was refused.
#[cfg(not(target_family = "wasm"))]
fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer) -> Option<wgpu::SubmissionIndex> {
    Some(queue.submit([commands]))
}
