//! Opening an adapter.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::capabilities::{self, describe};
use super::fast_paths::SelfTestResults;
use super::memory_monitor::MemoryMonitor;
use super::platform::{self, candidate, no_adapter};
use super::{Gpu, wgpu};
use crate::device::kernels::self_tests;
use crate::device::open::RequestedLimits;
use crate::device::{Device, DeviceInfo};
use crate::{BoxError, Error, Result};

pub(in crate::device) fn list() -> Vec<DeviceInfo> {
    platform::list()
}

pub(in crate::device) async fn open(
    limits: RequestedLimits,
    allow_software: bool,
    local_rank: usize,
) -> Result<Device> {
    open_gpu(limits, allow_software, local_rank).await.map(Device::new)
}

/// The best adapter that opens and runs a kernel. If none does, the error is the last one's.
pub(super) async fn open_gpu(
    limits: RequestedLimits,
    allow_software: bool,
    local_rank: usize,
) -> Result<Gpu> {
    let mut failure = None;
    for attempt in 0.. {
        let Some(adapter) = candidate(attempt, allow_software, local_rank).await else { break };
        let info = describe(&adapter.get_info());
        failure.iter().for_each(|failure| log::warn!("{failure}; trying {info}"));
        match open_adapter(&adapter, limits).await {
            Ok(gpu) => return Ok(gpu),
            Err(cause) => failure = Some(Error::Device(format!("{info} would not open: {cause}"))),
        }
    }
    Err(failure.unwrap_or_else(no_adapter))
}

async fn open_adapter(adapter: &wgpu::Adapter, limits: RequestedLimits) -> Result<Gpu, BoxError> {
    let mut gpu = request_gpu(adapter, limits).await?;
    let info = adapter.get_info();
    if !gpu.target.is_unified && matches!(info.backend, wgpu::Backend::Vulkan | wgpu::Backend::Dx12)
    {
        gpu.memory_monitor = Some(Arc::new(MemoryMonitor::new(info, MemoryMonitor::FULL_PERCENT)));
    }
    let lost_reason = gpu.lost_reason.clone();
    gpu.device.set_device_lost_callback(move |reason, message| {
        lost_reason.get_or_init(|| format!("{reason:?} {message}").trim().to_owned());
    });
    match limits {
        RequestedLimits::Adapter | RequestedLimits::WgpuDefaults => {}
        RequestedLimits::CompilerOnly => {
            return Ok(Gpu {
                self_tests: SelfTestResults::all_passed(),
                is_compiler_only: true,
                ..gpu
            });
        }
        #[cfg(test)]
        RequestedLimits::Discrete(binding) => {
            gpu.target.max_binding_words = binding;
            gpu.target.tiles = crate::device::Tiles::DISCRETE;
        }
    }
    // A browser may not be able to wait here, and has already passed over the drivers that it knows to be broken.
    if crate::blocking::can_block()
        && !self_tests::runs_kernels(&Device::new(gpu.with_target(gpu.target)))?
    {
        return Err("it gives a wrong answer to a tiny known case".into());
    }
    Ok(gpu)
}

/// Requests a device with these limits, and the optional features that go with them.
async fn request_gpu(adapter: &wgpu::Adapter, limits: RequestedLimits) -> Result<Gpu, BoxError> {
    let mut request = wgpu::DeviceDescriptor {
        label: Some("gradwell"),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let matrices = match limits {
        RequestedLimits::Adapter | RequestedLimits::CompilerOnly => {
            request.required_limits = adapter.limits();
            request.required_features = adapter.features() & capabilities::OPTIONAL_FEATURES;
            capabilities::cooperative_matrices(adapter)
        }
        RequestedLimits::WgpuDefaults => None,
        #[cfg(test)]
        RequestedLimits::Discrete(_) => None,
    };
    if matrices.is_some() {
        request.required_features |= capabilities::COOPERATIVE_MATRIX_FEATURES;
        // SAFETY: cooperative matrices are the one experimental feature asked for. Only the kernels
        // of mixed precision use them, in a shape that the adapter lists and within their arrays.
        request.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    // wgpu panics if a driver refuses a feature that it has listed.
    let requested = std::panic::catch_unwind(AssertUnwindSafe(|| adapter.request_device(&request)));
    let (device, queue) = requested.map_err(|_| "its driver refused the request")?.await?;
    let mut gpu = Gpu::new(&device, &queue)?;
    gpu.target.capabilities.matrices = matrices;
    gpu.is_own_device = true;
    Ok(gpu)
}
