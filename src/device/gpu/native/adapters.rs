//! Finding the system's adapters.

use std::sync::PoisonError;

use super::super::capabilities::describe;
use super::super::wgpu;
use crate::Error;
use crate::device::DeviceInfo;

/// Calls `choose` with the adapters that run compute shaders and that wgpu's environment variables
/// allow, best first.
///
/// OpenGL has a separate instance, which is dropped on return unless its adapter is chosen.
fn with_candidates<T>(choose: impl FnOnce(Vec<wgpu::Adapter>) -> T) -> T {
    let _lock =
        crate::device::open::ADAPTER_SEARCH_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let find = |backends: wgpu::Backends| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        descriptor.backends &= backends;
        pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends))
    };
    let mut adapters: Vec<_> =
        [!wgpu::Backends::GL, wgpu::Backends::GL].into_iter().flat_map(find).collect();
    let name_filter = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    adapters.retain(|adapter| {
        adapter.get_info().name.to_lowercase().contains(&name_filter)
            && adapter
                .get_downlevel_capabilities()
                .flags
                .contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    let low_power = wgpu::PowerPreference::from_env() == Some(wgpu::PowerPreference::LowPower);
    adapters.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        let is_wrong_power_class = (info.device_type == wgpu::DeviceType::DiscreteGpu) == low_power;
        (describe(&info).software, info.backend == wgpu::Backend::Gl, is_wrong_power_class)
    });
    choose(adapters)
}

pub(in super::super) fn list() -> Vec<DeviceInfo> {
    with_candidates(|adapters| {
        adapters.iter().map(|adapter| describe(&adapter.get_info())).collect()
    })
}

/// The adapter to try after `attempt` others have failed.
pub(in super::super) async fn candidate(
    attempt: usize,
    allow_software: bool,
    local_rank: usize,
) -> Option<wgpu::Adapter> {
    with_candidates(|mut adapters| {
        adapters.retain(|adapter| allow_software || !describe(&adapter.get_info()).software);
        assign_to_rank(&mut adapters, local_rank);
        adapters.into_iter().nth(attempt)
    })
}

/// Moves this rank's adapter to the front. The adapters that are identical to the best one go to a
/// machine's ranks round-robin.
fn assign_to_rank(adapters: &mut [wgpu::Adapter], local_rank: usize) {
    let info = |adapter: &wgpu::Adapter| describe(&adapter.get_info());
    let alike = Vec::from_iter(
        (0..adapters.len()).filter(|&index| info(&adapters[index]) == info(&adapters[0])),
    );
    if !alike.is_empty() {
        adapters[..=alike[local_rank % alike.len()]].rotate_right(1);
    }
}

pub(in super::super) fn adapter_info(device: &wgpu::Device) -> wgpu::AdapterInfo {
    device.adapter_info()
}

pub(in super::super) fn no_adapter() -> Error {
    let set = |name| std::env::var(name).ok().map(|value| format!("{name}={value}"));
    let filters: Vec<_> =
        ["WGPU_BACKEND", "WGPU_ADAPTER_NAME"].into_iter().filter_map(set).collect();
    Error::NoAdapter(if filters.is_empty() {
        "wgpu found no Vulkan, Metal, DX12 or OpenGL driver with compute shaders".into()
    } else {
        format!("none matches {}", filters.join(" and "))
    })
}
