//! What is bound where a shader declares a buffer that its variant leaves alone.

use super::{raw, wgpu};
use crate::device::kernels::{ALIGNMENT, Binding};

/// One buffer cannot be both read-only and writable in a dispatch, so there are two. Each slot has a range
/// of its own, since writable ranges may not overlap.
#[derive(Clone)]
pub(super) struct Placeholders {
    zeros: wgpu::Buffer,
    writable: wgpu::Buffer,
}

impl Placeholders {
    pub fn new(device: &wgpu::Device) -> Self {
        let create = |usage| {
            device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("gradwell placeholder"),
                size: 4 * (Binding::SLOTS * ALIGNMENT) as u64,
                usage: wgpu::BufferUsages::STORAGE | usage,
                mapped_at_creation: false,
            })
        };
        Self {
            zeros: create(wgpu::BufferUsages::UNIFORM),
            writable: create(wgpu::BufferUsages::empty()),
        }
    }

    /// The binding's own range, or else a placeholder.
    pub fn entry<'a>(&'a self, binding: &Binding<'a>) -> wgpu::BindGroupEntry<'a> {
        let own = binding.slot as usize * ALIGNMENT;
        let (buffer, window) = match binding.buffer {
            Some(buffer) => (raw(buffer), binding.window.clone()),
            None if binding.writable => (&self.writable, own..own + ALIGNMENT),
            None => (&self.zeros, own..own + ALIGNMENT),
        };
        entry(binding.slot, buffer, window)
    }

    pub fn zeros(&self, slot: u32) -> wgpu::BindGroupEntry<'_> {
        entry(slot, &self.zeros, 0..4)
    }
}

pub(super) fn entry(
    binding: u32,
    buffer: &wgpu::Buffer,
    words: std::ops::Range<usize>,
) -> wgpu::BindGroupEntry<'_> {
    let (offset, size) = (4 * words.start as u64, wgpu::BufferSize::new(4 * words.len() as u64));
    let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
    wgpu::BindGroupEntry { binding, resource }
}
