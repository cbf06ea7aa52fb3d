//! Finding adapters and opening one.

use std::sync::PoisonError;

use super::{Gpu, wgpu};
use crate::device::kernels::DeviceClass;
use crate::device::open::Ceiling;
use crate::device::{Device, DeviceInfo};
use crate::{Error, Result};

pub(super) fn describe(adapter: &wgpu::AdapterInfo) -> DeviceInfo {
    DeviceInfo {
        name: adapter.name.clone(),
        backend: adapter.backend.to_str(),
        software: classify(adapter) == DeviceClass::Software,
    }
}

pub(super) fn classify(adapter: &wgpu::AdapterInfo) -> DeviceClass {
    match adapter.device_type {
        wgpu::DeviceType::DiscreteGpu => DeviceClass::Discrete,
        wgpu::DeviceType::Cpu => DeviceClass::Software,
        _ => DeviceClass::Integrated,
    }
}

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
        let class = classify(&info);
        let other_power = (class == DeviceClass::Discrete) == low_power;
        (class == DeviceClass::Software, info.backend == wgpu::Backend::Gl, other_power)
    });
    take(adapters)
}

pub(in crate::device) fn list() -> Vec<DeviceInfo> {
    with_candidates(|adapters| {
        adapters.iter().map(|adapter| describe(&adapter.get_info())).collect()
    })
}

pub(in crate::device) async fn open(ceiling: Ceiling, allow_software: bool) -> Result<Device> {
    open_gpu(ceiling, allow_software).await.map(Device::new)
}

pub(super) async fn open_gpu(ceiling: Ceiling, allow_software: bool) -> Result<Gpu> {
    let usable =
        |adapter: &wgpu::Adapter| allow_software || !describe(&adapter.get_info()).software;
    let adapter =
        with_candidates(|adapters| adapters.into_iter().find(usable)).ok_or_else(no_adapter)?;
    let required_limits = match ceiling {
        Ceiling::Adapter => adapter.limits(),
        _ => wgpu::Limits::default(),
    };
    let request = wgpu::DeviceDescriptor {
        label: Some("gradwell"),
        required_limits,
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = adapter.request_device(&request).await.map_err(|cause| {
        Error::Device(format!("{} would not open: {cause}", adapter.get_info().name))
    })?;
    let gpu = Gpu::new(&device, &queue)?;
    let lost = gpu.lost.clone();
    device.set_device_lost_callback(move |reason, message| {
        lost.get_or_init(|| format!("{reason:?} {message}").trim().to_owned());
    });
    #[cfg(test)]
    if let Ceiling::Discrete(binding) = ceiling {
        return Ok(Gpu { target: super::Target { binding, class: DeviceClass::Discrete }, ..gpu });
    }
    Ok(gpu)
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
