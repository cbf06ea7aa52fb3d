//! The wgpu backend. It is compiled once for each enabled wgpu version, which its parent names.

pub(crate) mod adapter;
mod arguments;
mod bind_groups;
mod capabilities;
mod errors;
mod external;
mod fast_paths;
mod memory;
mod memory_monitor;
mod pipelines;
mod placeholders;
#[cfg_attr(target_family = "wasm", path = "browser/mod.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native/mod.rs")]
mod platform;
mod profiler;
mod readback;
mod recorder;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub(crate) use external::{ExternalBuffers, ExternalRange};
pub(crate) use recorder::GpuRecorder;

use self::fast_paths::SelfTestResults;
use self::memory::Memory;
use self::memory_monitor::MemoryMonitor;
#[cfg(not(target_family = "wasm"))]
use super::submit;
use super::wgpu;
use crate::device::kernels::{ALIGNMENT, FastPath, Target, Tiles};
use crate::device::op::CHUNK;
use crate::device::{
    AtomicCounters, Backend, Buffer, Device, DeviceInfo, Limits, MemoryBudget, Recorder, tuning,
};
use crate::{Error, Result};

/// The most words in one queue write, which bounds the staging memory of a large upload.
const MAX_WRITE_WORDS: usize = 1 << 20;

/// The backend for one wgpu device, which either the library or the caller opened.
pub(crate) struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    info: DeviceInfo,
    target: Target,
    counters: AtomicCounters,
    pipelines: Arc<pipelines::Pipelines>,
    placeholders: placeholders::Placeholders,
    self_tests: SelfTestResults,
    /// What the device-lost callback reported. Only a device that the library opened has one.
    lost_reason: Arc<OnceLock<String>>,
    /// Present only on a discrete GPU that the library opened.
    memory_monitor: Option<Arc<MemoryMonitor>>,
    /// Whether its driver compiles kernels but runs none. What such a driver reports of finished work is arbitrary.
    is_compiler_only: bool,
    /// Whether the library opened the device. No encoder of a caller's can then hold its buffers.
    is_own_device: bool,
    #[cfg(target_family = "wasm")]
    late_errors: platform::LateErrors,
}

impl Gpu {
    /// Works within the limits that `device` was created with, and needs no optional feature.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let limits = device.limits();
        let adapter = platform::adapter_info(device);
        // Kernels index with 32 bits, so a binding stops at 2 GiB.
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        let max_binding_words = bytes as usize / 4 / ALIGNMENT * ALIGNMENT;
        check_limits(&limits, max_binding_words)?;
        let info = capabilities::describe(&adapter);
        let target = Target {
            max_binding_words,
            is_unified: adapter.device_type != wgpu::DeviceType::DiscreteGpu,
            tiles: tuning::load(&info, capabilities::default_tiles(&adapter)),
            capabilities: capabilities::detect(device),
        };
        Ok(Self {
            device: device.clone(),
            queue: queue.clone(),
            info,
            target,
            counters: AtomicCounters::default(),
            pipelines: Arc::new(pipelines::Pipelines::new(device)),
            placeholders: placeholders::Placeholders::new(device),
            self_tests: SelfTestResults::default(),
            lost_reason: Arc::default(),
            memory_monitor: None,
            is_compiler_only: false,
            is_own_device: false,
            #[cfg(target_family = "wasm")]
            late_errors: Default::default(),
        })
    }

    /// Another backend on this device. It shares the compiled shaders, but not the counters or the
    /// self-test results.
    fn with_target(&self, target: Target) -> Self {
        Self {
            device: self.device.clone(),
            queue: self.queue.clone(),
            info: self.info.clone(),
            target,
            counters: AtomicCounters::default(),
            pipelines: self.pipelines.clone(),
            placeholders: self.placeholders.clone(),
            self_tests: SelfTestResults::default(),
            lost_reason: self.lost_reason.clone(),
            memory_monitor: self.memory_monitor.clone(),
            is_compiler_only: self.is_compiler_only,
            is_own_device: self.is_own_device,
            #[cfg(target_family = "wasm")]
            late_errors: Default::default(),
        }
    }

    /// Writes `bytes` at the word `start`. The write lands before the whole of the next submit.
    fn write_buffer(&self, buffer: &wgpu::Buffer, start: usize, bytes: &[u8]) -> Result<()> {
        let Some(size) = wgpu::BufferSize::new(bytes.len() as u64) else { return Ok(()) };
        // Unlike `Queue::write_buffer`, this shows a lost device: it gives neither a view nor an error.
        let written = self.catch_errors(|| {
            let view = self.queue.write_buffer_with(buffer, byte_size(start), size);
            view.map(|mut view| view.copy_from_slice(bytes))
        })?;
        written.ok_or_else(|| self.device_lost("it takes no uploads"))?;
        self.counters.bytes_uploaded.add(bytes.len());
        Ok(())
    }

    fn create_buffer(&self, words: usize, usage: wgpu::BufferUsages) -> Result<Memory> {
        self.counters.count_allocation(words);
        let descriptor = wgpu::BufferDescriptor {
            label: Some("gradwell"),
            size: byte_size(words),
            usage,
            mapped_at_creation: false,
        };
        Ok(Memory::new(self.create_raw_buffer(&descriptor)?, self.is_own_device))
    }
}

/// Fails if a device cannot run our kernels.
fn check_limits(limits: &wgpu::Limits, max_binding_words: usize) -> Result<()> {
    let require = |name: &str, actual: u64, needed: u64| {
        if actual >= needed {
            return Ok(());
        }
        Err(Error::Limit(format!(
            "the device's {name} is {actual} and {needed} is needed: wgpu's default limits suffice"
        )))
    };
    let storage_buffers = limits.max_storage_buffers_per_shader_stage.into();
    let invocations = limits.max_compute_invocations_per_workgroup.into();
    let workgroup_bytes = limits.max_compute_workgroup_storage_size.into();
    require("max_storage_buffer_binding_size", byte_size(max_binding_words), byte_size(8 * CHUNK))?;
    require("max_storage_buffers_per_shader_stage", storage_buffers, 8)?;
    require("max_compute_invocations_per_workgroup", invocations, 256)?;
    require("max_compute_workgroup_storage_size", workgroup_bytes, 1 << 14)
}

/// Converts a length or an offset from 32-bit words to bytes.
fn byte_size(words: usize) -> u64 {
    4 * words as u64
}

/// The wgpu buffer behind a handle.
pub(crate) fn raw(buffer: &Buffer) -> &wgpu::Buffer {
    &buffer.memory::<Memory>().raw
}

impl Backend for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        self.target.limits()
    }

    fn counters(&self) -> &AtomicCounters {
        &self.counters
    }

    fn alloc(&self, len: usize) -> Result<Buffer> {
        use wgpu::BufferUsages as Usage;
        // An empty buffer cannot be bound.
        let len = if len == 0 { 4 } else { len };
        let memory = self.create_buffer(len, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)?;
        if let Some(monitor) = &self.memory_monitor
            && memory.raw.size() >= MemoryMonitor::MIN_BUFFER_BYTES
            && self.counters.snapshot().bytes_allocated >= MemoryMonitor::MIN_TOTAL_BYTES
            && monitor.is_full() == Some(true)
        {
            return Err(self.out_of_memory());
        }
        Ok(Buffer::new(len, memory))
    }

    fn recorder(self: Arc<Self>, budget: &Arc<MemoryBudget>) -> Box<dyn Recorder> {
        Box::new(GpuRecorder::new(self, budget))
    }

    #[cfg(not(target_family = "wasm"))]
    fn check_rule(&self, rule: &crate::device::RuleKernel) -> Result<()> {
        platform::check_rule(rule)
    }

    fn tiles(&self) -> Option<Tiles> {
        Some(self.target.tiles)
    }

    fn default_tiles(&self) -> Option<Tiles> {
        Some(capabilities::default_tiles(&platform::adapter_info(&self.device)))
    }

    fn with_tiles(&self, tiles: Tiles) -> Option<Device> {
        Some(Device::new(self.with_target(Target { tiles, ..self.target })))
    }

    fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        let mut facts = capabilities::facts(&self.device, self.target);
        for path in FastPath::ALL {
            let status = match self.target.capabilities.has(path) {
                false => "not offered",
                true if self.passes_self_test(path)? => "proved right, and used",
                true => "proved wrong, and not used",
            };
            facts.push((path.name(), status.into()));
        }
        Ok(facts)
    }
}
