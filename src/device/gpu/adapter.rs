//! Finding adapters and opening one.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, PoisonError};

use super::class::{self, describe};
use super::fast_paths::Verdicts;
use super::gauge::Gauge;
use super::{Gpu, wgpu};
use crate::device::kernels::proofs;
use crate::device::open::Ceiling;
use crate::device::{Device, DeviceInfo};
use crate::{BoxError, Error, Result};

/// Gives `take` the adapters that run compute shaders and that wgpu's variables allow, best first.
///
/// OpenGL has an instance of its own, which is gone on return unless its adapter is taken.
fn with_candidates<T>(take: impl FnOnce(Vec<wgpu::Adapter>) -> T) -> T {
    let _alone = crate::device::open::SEARCHING.lock().unwrap_or_else(PoisonError::into_inner);
    let find = |backends: wgpu::Backends| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        descriptor.backends &= backends;
        pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends))
    };
    let mut adapters: Vec<_> =
        [!wgpu::Backends::GL, wgpu::Backends::GL].into_iter().flat_map(find).collect();
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    adapters.retain(|adapter| {
        adapter.get_info().name.to_lowercase().contains(&wanted)
            && adapter
                .get_downlevel_capabilities()
                .flags
                .contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    let low_power = wgpu::PowerPreference::from_env() == Some(wgpu::PowerPreference::LowPower);
    adapters.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        let other_power = (info.device_type == wgpu::DeviceType::DiscreteGpu) == low_power;
        (describe(&info).software, info.backend == wgpu::Backend::Gl, other_power)
    });
    take(adapters)
}

pub(in crate::device) fn list() -> Vec<DeviceInfo> {
    with_candidates(|adapters| {
        adapters.iter().map(|adapter| describe(&adapter.get_info())).collect()
    })
}

pub(in crate::device) async fn open(
    ceiling: Ceiling,
    allow_software: bool,
    turn: usize,
) -> Result<Device> {
    open_gpu(ceiling, allow_software, turn).await.map(Device::new)
}

/// Moves the `turn`th of the adapters that are like the best to the front.
fn deal(adapters: &mut [wgpu::Adapter], turn: usize) {
    let info = |adapter: &wgpu::Adapter| describe(&adapter.get_info());
    let alike =
        Vec::from_iter((0..adapters.len()).filter(|&at| info(&adapters[at]) == info(&adapters[0])));
    if !alike.is_empty() {
        adapters[..=alike[turn % alike.len()]].rotate_right(1);
    }
}

/// The best adapter that opens and runs a kernel. If none does, the error is the last one's.
pub(super) async fn open_gpu(ceiling: Ceiling, allow_software: bool, turn: usize) -> Result<Gpu> {
    let mut failure = None;
    for attempt in 0.. {
        let next = with_candidates(|mut adapters| {
            adapters.retain(|adapter| allow_software || !describe(&adapter.get_info()).software);
            deal(&mut adapters, turn);
            adapters.into_iter().nth(attempt)
        });
        let Some(adapter) = next else { break };
        let info = describe(&adapter.get_info());
        failure.iter().for_each(|failure| log::warn!("{failure}; trying {info}"));
        match open_adapter(&adapter, ceiling).await {
            Ok(gpu) => return Ok(gpu),
            Err(cause) => failure = Some(Error::Device(format!("{info} would not open: {cause}"))),
        }
    }
    Err(failure.unwrap_or_else(no_adapter))
}

async fn open_adapter(adapter: &wgpu::Adapter, ceiling: Ceiling) -> Result<Gpu, BoxError> {
    let mut request = wgpu::DeviceDescriptor {
        label: Some("gradwell"),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let mut matrices = None;
    if let Ceiling::Adapter | Ceiling::CompilerOnly = ceiling {
        (request.required_limits, request.required_features) =
            (adapter.limits(), adapter.features() & class::WANTED);
        matrices = class::matrices(adapter);
    }
    if matrices.is_some() {
        request.required_features |= class::FOR_MATRICES;
        // SAFETY: cooperative matrices are the one experimental feature asked for. Only the kernels
        // of mixed precision use them, in a shape that the adapter lists and within their arrays.
        request.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    // wgpu panics if a driver refuses a feature that it has listed.
    let asked = std::panic::catch_unwind(AssertUnwindSafe(|| adapter.request_device(&request)));
    let (device, queue) = asked.map_err(|_| "its driver refused the request")?.await?;
    let mut gpu = Gpu::new(&device, &queue)?;
    gpu.target.offers.matrices = matrices;
    let info = adapter.get_info();
    if !gpu.target.is_unified && matches!(info.backend, wgpu::Backend::Vulkan | wgpu::Backend::Dx12)
    {
        gpu.gauge = Some(Arc::new(Gauge::new(info, Gauge::FULL)));
    }
    let lost = gpu.lost.clone();
    device.set_device_lost_callback(move |reason, message| {
        lost.get_or_init(|| format!("{reason:?} {message}").trim().to_owned());
    });
    #[cfg(test)]
    if let Ceiling::Discrete(binding) = ceiling {
        (gpu.target.binding, gpu.target.tiles) = (binding, crate::device::Tiles::DISCRETE);
    }
    let is_tried = !matches!(ceiling, Ceiling::CompilerOnly);
    if is_tried && !proofs::runs_kernels(&Device::new(gpu.sibling(gpu.target)))? {
        return Err("it gives a wrong answer to a tiny known case".into());
    }
    let verdicts = if is_tried { Verdicts::default() } else { Verdicts::trusting() };
    Ok(Gpu { verdicts, ..gpu })
}

fn no_adapter() -> Error {
    let set = |name| std::env::var(name).ok().map(|value| format!("{name}={value}"));
    let filters: Vec<_> =
        ["WGPU_BACKEND", "WGPU_ADAPTER_NAME"].into_iter().filter_map(set).collect();
    Error::NoAdapter(if filters.is_empty() {
        "wgpu found no Vulkan, Metal, DX12 or OpenGL driver with compute shaders".into()
    } else {
        format!("none matches {}", filters.join(" and "))
    })
}
