//! The wgpu backend. It is compiled once for each enabled wgpu version, which its parent names.

pub(crate) mod adapter;
mod constants;
mod faults;
mod foreign;
mod pipelines;
mod readback;
mod recorder;
mod stopwatch;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub(crate) use foreign::{ForeignBuffers, ForeignRange};
pub(crate) use recorder::GpuRecorder;

use super::{submit, wgpu};
use crate::device::kernels::{ALIGNMENT, Target, Tiles};
use crate::device::op::CHUNK;
use crate::device::{
    Backend, Budget, Buffer, Count, Device, DeviceInfo, Limits, Meter, Recorder, Span,
};
use crate::{Error, Result};

/// The words sent in one write, which bounds the staging memory of a large upload.
const UPLOAD_WORDS: usize = 1 << 20;

pub(crate) struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    info: DeviceInfo,
    target: Target,
    meter: Meter,
    pipelines: pipelines::Pipelines,
    /// Why the device was lost. Set only on a device that the library opened.
    lost: Arc<OnceLock<String>>,
}

impl Gpu {
    /// Works within the limits that `device` was created with, and needs no optional feature.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let (limits, adapter) = (device.limits(), device.adapter_info());
        // Kernels index with 32 bits, so a binding stops at 2 GiB.
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        let binding = bytes as usize / 4 / ALIGNMENT * ALIGNMENT;
        let needs = [
            ("max_storage_buffer_binding_size", 4 * binding as u64, 4 * 8 * CHUNK as u64),
            (
                "max_storage_buffers_per_shader_stage",
                limits.max_storage_buffers_per_shader_stage.into(),
                8,
            ),
            (
                "max_compute_invocations_per_workgroup",
                limits.max_compute_invocations_per_workgroup.into(),
                256,
            ),
            (
                "max_compute_workgroup_storage_size",
                limits.max_compute_workgroup_storage_size.into(),
                1 << 14,
            ),
        ];
        if let Some((name, has, least)) = needs.into_iter().find(|(_, has, least)| has < least) {
            return Err(Error::Limit(format!(
                "the device's {name} is {has} and {least} is needed: wgpu's default limits suffice"
            )));
        }
        Ok(Self {
            device: device.clone(),
            queue: queue.clone(),
            info: adapter::describe(&adapter),
            target: Target {
                binding,
                tiles: adapter::tiles(&adapter),
                offers: adapter::offers(device),
            },
            meter: Meter::default(),
            pipelines: pipelines::Pipelines::new(device),
            lost: Arc::default(),
        })
    }

    /// Writes before the next submit. Returns the number of words.
    fn send(&self, to: Span<'_>, words: &[f32]) -> Result<usize> {
        let bytes = bytemuck::cast_slice(words);
        self.guarded(|| self.queue.write_buffer(raw(to.buffer), 4 * to.start as u64, bytes))?;
        self.meter.add(Count::BytesUploaded, bytes.len());
        Ok(words.len())
    }

    fn create_buffer(&self, words: usize, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        self.meter.allocated(words);
        self.guarded(|| {
            self.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("gradwell"),
                size: 4 * words as u64,
                usage,
                mapped_at_creation: false,
            })
        })
    }
}

/// The wgpu buffer behind a handle.
pub(crate) fn raw(buffer: &Buffer) -> &wgpu::Buffer {
    buffer.memory()
}

impl Backend for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        self.target.limits()
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn alloc(&self, len: usize) -> Result<Buffer> {
        use wgpu::BufferUsages as Usage;
        // An empty buffer cannot be bound.
        let len = if len == 0 { 4 } else { len };
        let raw = self.create_buffer(len, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)?;
        Ok(Buffer::new(len, raw))
    }

    fn recorder(self: Arc<Self>, budget: &Arc<Budget>) -> Box<dyn Recorder> {
        Box::new(GpuRecorder::new(self, budget))
    }

    fn tiles(&self) -> Option<Tiles> {
        Some(self.target.tiles)
    }

    fn retuned(&self, tiles: Tiles) -> Option<Device> {
        let (target, lost) = (Target { tiles, ..self.target }, self.lost.clone());
        Some(Device::new(Self { target, lost, ..Self::new(&self.device, &self.queue).ok()? }))
    }
}
