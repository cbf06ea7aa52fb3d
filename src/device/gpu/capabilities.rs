//! Classifies an adapter, and finds the limits and optional features that kernels may use.

use std::ops::RangeInclusive;

use super::{platform, wgpu};
use crate::device::DeviceInfo;
use crate::device::kernels::{Coherence, CooperativeMatrices, DeviceCapabilities, Target, Tiles};

pub(super) fn describe(adapter: &wgpu::AdapterInfo) -> DeviceInfo {
    DeviceInfo {
        name: adapter.name.clone(),
        backend: adapter.backend.to_str(),
        software: adapter.device_type == wgpu::DeviceType::Cpu,
    }
}

/// The default tile sizes for an adapter's class. Apple's larger GPUs share the host's memory, but
/// have the size and the bandwidth of discrete ones.
pub(super) fn default_tiles(adapter: &wgpu::AdapterInfo) -> Tiles {
    let is_large = adapter.name.split(' ').any(|word| ["Pro", "Max", "Ultra"].contains(&word));
    let mut tiles = match adapter.device_type {
        wgpu::DeviceType::DiscreteGpu => Tiles::DISCRETE,
        wgpu::DeviceType::Cpu => Tiles::SOFTWARE,
        _ if adapter.name.starts_with("Apple M") && is_large => Tiles::DISCRETE,
        _ => Tiles::INTEGRATED,
    };
    // OpenGL serves one thread at a time, and wgpu panics if another has waited for six seconds.
    tiles.cost_model.overlaps_host &= adapter.backend != wgpu::Backend::Gl;
    tiles
}

/// The sizes that a subgroup may have. wgpu gives 4 to 64 for all of Metal, but Apple's GPUs always
/// have 32.
fn subgroup_sizes(adapter: &wgpu::AdapterInfo) -> RangeInclusive<usize> {
    if adapter.name.starts_with("Apple ") && adapter.backend == wgpu::Backend::Metal {
        32..=32
    } else {
        adapter.subgroup_min_size as usize..=adapter.subgroup_max_size as usize
    }
}

/// The features that are asked for wherever they are offered.
pub(super) const OPTIONAL_FEATURES: wgpu::Features = wgpu::Features::SUBGROUP
    .union(wgpu::Features::TIMESTAMP_QUERY)
    .union(wgpu::Features::MEMORY_DECORATION_COHERENT);

/// A device's capabilities, without cooperative matrices, whose shapes only the adapter knows.
pub(super) fn detect(device: &wgpu::Device) -> DeviceCapabilities {
    let limits = device.limits();
    let adapter = platform::adapter_info(device);
    let has = |feature| device.features().contains(feature);
    DeviceCapabilities {
        workgroup_memory_words: limits.max_compute_workgroup_storage_size as usize / 4,
        max_storage_bindings: limits.max_storage_buffers_per_shader_stage as usize,
        min_subgroup_size: if has(wgpu::Features::SUBGROUP) {
            *subgroup_sizes(&adapter).start()
        } else {
            1
        },
        matrices: None,
        coherence: match adapter.backend {
            wgpu::Backend::Vulkan | wgpu::Backend::Gl => {
                has(wgpu::Features::MEMORY_DECORATION_COHERENT).then_some(Coherence::Declared)
            }
            // Firefox compiles with naga, and a page can neither declare coherence nor learn which API lies below.
            wgpu::Backend::BrowserWebGpu => None,
            _ => Some(Coherence::Implied),
        },
    }
}

pub(super) const COOPERATIVE_MATRIX_FEATURES: wgpu::Features =
    wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX
        .union(wgpu::Features::SHADER_F16)
        .union(wgpu::Features::SUBGROUP);

/// The largest cooperative matrices of the adapter that our kernel can use. wgpu does not check a
/// shader's shapes against those that the adapter lists.
pub(super) fn cooperative_matrices(adapter: &wgpu::Adapter) -> Option<CooperativeMatrices> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let (min_size, max_size) = subgroup_sizes(&adapter.get_info()).into_inner();
    let threads = max_size.max(4 * min_size);
    // With narrower subgroups, lavapipe lists them and then refuses to open.
    let is_usable = adapter.features().contains(COOPERATIVE_MATRIX_FEATURES)
        && min_size >= 8
        && adapter.limits().max_compute_invocations_per_workgroup as usize >= threads;
    let shapes = adapter.cooperative_matrix_properties();
    let is_listed = |side: &u32| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [*side; 3]
                && (shape.ab_type, shape.cr_type) == (F16, F32)
        })
    };
    let side = [16, 8].into_iter().find(is_listed).filter(|_| is_usable)?;
    Some(CooperativeMatrices { side: side as usize, threads })
}

/// What a bug report should say of a device.
pub(super) fn facts(device: &wgpu::Device, target: Target) -> Vec<(&'static str, String)> {
    let adapter = platform::adapter_info(device);
    let size = |words: usize| crate::memory::format_size(4.0 * words as f64);
    let (min_size, max_size) = subgroup_sizes(&adapter).into_inner();
    vec![
        (
            "kind",
            format!(
                "{:?}, vendor {:#06x}, device {:#06x}",
                adapter.device_type, adapter.vendor, adapter.device
            ),
        ),
        ("driver", format!("{} {}", adapter.driver, adapter.driver_info).trim().into()),
        (
            "storage bindings",
            format!(
                "{} of {}",
                target.capabilities.max_storage_bindings,
                size(target.max_binding_words)
            ),
        ),
        ("workgroup memory", size(target.capabilities.workgroup_memory_words)),
        ("threads in a subgroup", format!("{min_size} to {max_size}")),
    ]
}
