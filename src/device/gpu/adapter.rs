//! Finding adapters and opening one.

use std::sync::PoisonError;

use super::{Gpu, wgpu};
use crate::device::kernels::{Matrices, Offers, Tiles};
use crate::device::open::Ceiling;
use crate::device::{Device, DeviceInfo};
use crate::{Error, Result};

pub(super) fn describe(adapter: &wgpu::AdapterInfo) -> DeviceInfo {
    DeviceInfo {
        name: adapter.name.clone(),
        backend: adapter.backend.to_str(),
        software: adapter.device_type == wgpu::DeviceType::Cpu,
    }
}

pub(super) fn tiles(adapter: &wgpu::AdapterInfo) -> Tiles {
    match adapter.device_type {
        wgpu::DeviceType::DiscreteGpu => Tiles::DISCRETE,
        wgpu::DeviceType::Cpu => Tiles::SOFTWARE,
        _ => Tiles::INTEGRATED,
    }
}

/// All but cooperative matrices, whose shapes only an adapter knows.
pub(super) fn offers(device: &wgpu::Device) -> Offers {
    let (limits, subgroups) =
        (device.limits(), device.features().contains(wgpu::Features::SUBGROUP));
    Offers {
        on_chip: limits.max_compute_workgroup_storage_size as usize / 4,
        bindings: limits.max_storage_buffers_per_shader_stage as usize,
        subgroup: if subgroups { device.adapter_info().subgroup_min_size as usize } else { 1 },
        ..Offers::PORTABLE
    }
}

const FOR_MATRICES: wgpu::Features = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(wgpu::Features::SHADER_F16)
    .union(wgpu::Features::SUBGROUP);

/// The largest that our kernel can use. wgpu does not check a shader's shapes against these.
fn matrices(adapter: &wgpu::Adapter) -> Option<Matrices> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let (limits, info) = (adapter.limits(), adapter.get_info());
    // wgpu gives one range for all of Metal, and Apple's own GPUs always have 32.
    let subgroup = if info.name.starts_with("Apple") { 32 } else { info.subgroup_max_size };
    let usable = adapter.features().contains(FOR_MATRICES)
        && limits.max_compute_workgroup_storage_size >= 1 << 15
        && limits.max_compute_invocations_per_workgroup >= 4 * subgroup;
    let shapes = adapter.cooperative_matrix_properties();
    let offered = |side: &u32| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [*side; 3]
                && (shape.ab_type, shape.cr_type) == (F16, F32)
        })
    };
    let side = [16, 8].into_iter().find(offered).filter(|_| usable)?;
    Some(Matrices { side: side as usize, subgroup: subgroup as usize })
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

/// The best of these adapters, or on a later `turn` another of its make.
fn choose(mut adapters: Vec<wgpu::Adapter>, turn: usize) -> Option<wgpu::Adapter> {
    let best = describe(&adapters.first()?.get_info());
    adapters.retain(|adapter| describe(&adapter.get_info()) == best);
    Some(adapters.swap_remove(turn % adapters.len()))
}

pub(super) async fn open_gpu(ceiling: Ceiling, allow_software: bool, turn: usize) -> Result<Gpu> {
    let usable =
        |adapter: &wgpu::Adapter| allow_software || !describe(&adapter.get_info()).software;
    let adapter =
        with_candidates(|adapters| choose(adapters.into_iter().filter(usable).collect(), turn))
            .ok_or_else(no_adapter)?;
    let mut request = wgpu::DeviceDescriptor {
        label: Some("gradwell"),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let mut matrices = None;
    if let Ceiling::Adapter = ceiling {
        let wanted = wgpu::Features::SUBGROUP | wgpu::Features::TIMESTAMP_QUERY;
        (request.required_limits, request.required_features) =
            (adapter.limits(), adapter.features() & wanted);
        matrices = self::matrices(&adapter);
    }
    if matrices.is_some() {
        request.required_features |= FOR_MATRICES;
        // SAFETY: cooperative matrices are the one experimental feature asked for. Only the kernels
        // of mixed precision use them, in a shape that the adapter lists and within their arrays.
        request.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    let (device, queue) = adapter.request_device(&request).await.map_err(|cause| {
        Error::Device(format!("{} would not open: {cause}", adapter.get_info().name))
    })?;
    let mut gpu = Gpu::new(&device, &queue)?;
    gpu.target.offers.matrices = matrices;
    let lost = gpu.lost.clone();
    device.set_device_lost_callback(move |reason, message| {
        lost.get_or_init(|| format!("{reason:?} {message}").trim().to_owned());
    });
    #[cfg(test)]
    if let Ceiling::Discrete(binding) = ceiling {
        (gpu.target.binding, gpu.target.tiles) = (binding, Tiles::DISCRETE);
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
