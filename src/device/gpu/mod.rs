//! The wgpu backend. It is compiled once for each enabled wgpu version, which its parent names.

pub(crate) mod adapter;
mod class;
mod constants;
mod fast_paths;
mod faults;
mod foreign;
mod gauge;
mod pipelines;
mod placeholders;
mod readback;
mod recorder;
mod stopwatch;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub(crate) use foreign::{ForeignBuffers, ForeignRange};
pub(crate) use recorder::GpuRecorder;

use self::gauge::Gauge;
use super::{submit, wgpu};
use crate::device::kernels::{ALIGNMENT, FastPath, Target, Tiles};
use crate::device::op::CHUNK;
use crate::device::{
    Backend, Budget, Buffer, Count, Device, DeviceInfo, Limits, Meter, Recorder, Span, tuning,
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
    pipelines: Arc<pipelines::Pipelines>,
    placeholders: placeholders::Placeholders,
    verdicts: fast_paths::Verdicts,
    /// Why the device was lost. Set only on a device that the library opened.
    lost: Arc<OnceLock<String>>,
    /// Likewise, and only on a discrete GPU.
    gauge: Option<Arc<Gauge>>,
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
        let info = class::describe(&adapter);
        let target = Target {
            binding,
            is_unified: adapter.device_type != wgpu::DeviceType::DiscreteGpu,
            tiles: tuning::load(&info, class::tiles(&adapter)),
            offers: class::offers(device),
        };
        Ok(Self {
            device: device.clone(),
            queue: queue.clone(),
            info,
            target,
            meter: Meter::default(),
            pipelines: Arc::new(pipelines::Pipelines::new(device)),
            placeholders: placeholders::Placeholders::new(device),
            verdicts: fast_paths::Verdicts::default(),
            lost: Arc::default(),
            gauge: None,
        })
    }

    /// The same device and its compiled shaders, with counts of its own.
    fn sibling(&self, target: Target) -> Self {
        Self {
            device: self.device.clone(),
            queue: self.queue.clone(),
            info: self.info.clone(),
            target,
            meter: Meter::default(),
            pipelines: self.pipelines.clone(),
            placeholders: self.placeholders.clone(),
            verdicts: fast_paths::Verdicts::default(),
            lost: self.lost.clone(),
            gauge: self.gauge.clone(),
        }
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
        let is_read =
            raw.size() >= Gauge::LARGE && self.meter.read().bytes_allocated >= Gauge::FROM;
        if is_read && self.gauge.as_deref().and_then(Gauge::is_full) == Some(true) {
            return Err(self.full());
        }
        Ok(Buffer::new(len, raw))
    }

    fn recorder(self: Arc<Self>, budget: &Arc<Budget>) -> Box<dyn Recorder> {
        Box::new(GpuRecorder::new(self, budget))
    }

    fn tiles(&self) -> Option<Tiles> {
        Some(self.target.tiles)
    }

    fn usual_tiles(&self) -> Option<Tiles> {
        Some(class::tiles(&self.device.adapter_info()))
    }

    fn retuned(&self, tiles: Tiles) -> Option<Device> {
        Some(Device::new(self.sibling(Target { tiles, ..self.target })))
    }

    fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        let mut facts = class::facts(&self.device, self.target);
        for path in FastPath::ALL {
            let verdict = match self.target.offers.has(path) {
                false => "not offered",
                true if self.proves(path)? => "proved right, and used",
                true => "proved wrong, and not used",
            };
            facts.push((path.name(), verdict.into()));
        }
        Ok(facts)
    }
}
