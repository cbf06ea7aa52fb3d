//! Asking the browser for its adapter.

use js_sys::Reflect;
use wasm_bindgen::JsValue;

use super::super::capabilities::describe;
use super::super::wgpu;
use crate::Error;
use crate::device::DeviceInfo;

async fn request() -> Option<wgpu::Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    instance.request_adapter(&options).await.ok()
}

/// Empty where the call cannot wait for the browser's answer.
pub(in super::super) fn list() -> Vec<DeviceInfo> {
    let adapter = crate::blocking::block_on(request()).ok().flatten();
    Vec::from_iter(adapter.map(|adapter| describe(&adapter.get_info())))
}

/// The adapter to try after `attempt` others have failed. A browser offers only one.
pub(in super::super) async fn candidate(
    attempt: usize,
    allow_software: bool,
    _local_rank: usize,
) -> Option<wgpu::Adapter> {
    if attempt > 0 {
        return None;
    }
    request().await.filter(|adapter| allow_software || !describe(&adapter.get_info()).software)
}

/// Browsers withhold an adapter's name and class, which are all that wgpu reads, but give its vendor and architecture.
pub(in super::super) fn adapter_info(device: &wgpu::Device) -> wgpu::AdapterInfo {
    let mut info = device.adapter_info();
    let field = |name: &str| {
        let device: &JsValue = device.as_webgpu()?;
        let fields = Reflect::get(device, &"adapterInfo".into()).ok()?;
        Reflect::get(&fields, &name.into()).ok()?.as_string().filter(|text| !text.is_empty())
    };
    if info.name.is_empty() {
        let words = Vec::from_iter(["vendor", "architecture"].into_iter().filter_map(field));
        info.name = if words.is_empty() { "an unnamed GPU".into() } else { words.join(" ") };
    }
    // The other vendors use one architecture for both integrated and discrete GPUs.
    if field("vendor").as_deref() == Some("nvidia") {
        info.device_type = wgpu::DeviceType::DiscreteGpu;
    }
    info
}

pub(in super::super) fn no_adapter() -> Error {
    Error::NoAdapter("this browser offers no WebGPU adapter".into())
}
