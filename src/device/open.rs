//! Choosing and opening a device.

#[cfg(all(feature = "wgpu-30", not(feature = "wgpu-31")))]
use super::wgpu30::gpu::adapter as newest_wgpu;
#[cfg(feature = "wgpu-31")]
use super::wgpu31::gpu::adapter as newest_wgpu;
use super::{Device, DeviceInfo};
use crate::blocking::block_on;
use crate::{Error, Result};

/// Held while adapters are enumerated. Each wgpu version keeps a separate reference count for the
/// one OpenGL display, and could close it while the other version uses it.
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(super) static ADAPTER_SEARCH_LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// The limits to ask an adapter for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RequestedLimits {
    /// The adapter's full limits, and its optional features.
    Adapter,
    /// The adapter's full limits and features with no self-tests, for a driver that compiles
    /// kernels but runs none.
    CompilerOnly,
    /// wgpu's default limits, and no optional feature.
    WgpuDefaults,
    /// wgpu's defaults, with bindings of this many words and the kernels of a discrete GPU.
    #[cfg(test)]
    Discrete(usize),
}

impl RequestedLimits {
    fn from_env() -> Result<Self> {
        match lowercase_env_var("GRADWELL_LIMITS").as_str() {
            "" | "adapter" => Ok(Self::Adapter),
            "default" => Ok(Self::WgpuDefaults),
            other => Err(Error::setting(
                "GRADWELL_LIMITS",
                format!("{other:?} is not adapter or default"),
            )),
        }
    }
}

fn lowercase_env_var(name: &str) -> String {
    std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_lowercase()
}

impl Device {
    /// A hardware GPU if there is one, else the CPU backend. An adapter that fails to open, or to run a
    /// tiny kernel, is passed over with a warning.
    ///
    /// The variable `GRADWELL_DEVICE` (`gpu` or `cpu`) overrides the choice.
    pub fn auto() -> Result<Self> {
        block_on(Self::auto_async())?
    }

    /// The best wgpu adapter, a software one included, or [`Error::NoAdapter`].
    ///
    /// `WGPU_BACKEND`, `WGPU_ADAPTER_NAME` and `WGPU_POWER_PREF` are honoured.
    /// `GRADWELL_LIMITS=default` keeps the device to wgpu's default limits.
    pub fn gpu() -> Result<Self> {
        block_on(Self::gpu_async())?
    }

    /// The async form of [`auto`](Self::auto).
    pub async fn auto_async() -> Result<Self> {
        Self::auto_for_local_rank(0).await
    }

    /// The async form of [`gpu`](Self::gpu).
    pub async fn gpu_async() -> Result<Self> {
        Self::gpu_for_local_rank(0).await
    }

    /// [`auto`](Self::auto) for the process with this rank on its machine. The adapters that are
    /// identical to the best one go to the ranks round-robin.
    pub(crate) async fn auto_for_local_rank(local_rank: usize) -> Result<Self> {
        match lowercase_env_var("GRADWELL_DEVICE").as_str() {
            "cpu" => Ok(Self::cpu()),
            "gpu" => Self::gpu_for_local_rank(local_rank).await,
            "" | "auto" => {
                match newest_wgpu::open(RequestedLimits::from_env()?, false, local_rank).await {
                    Err(Error::NoAdapter(_)) => Ok(Self::cpu()),
                    Err(failure) => {
                        log::warn!("{failure}; using the CPU backend");
                        Ok(Self::cpu())
                    }
                    opened => opened,
                }
            }
            other => {
                Err(Error::setting("GRADWELL_DEVICE", format!("{other:?} is not auto, gpu or cpu")))
            }
        }
    }

    /// [`gpu`](Self::gpu) for the process with this rank on its machine.
    pub(crate) async fn gpu_for_local_rank(local_rank: usize) -> Result<Self> {
        newest_wgpu::open(RequestedLimits::from_env()?, true, local_rank).await
    }

    /// The adapters that [`gpu`](Self::gpu) chooses from, best first, then the CPU backend.
    pub fn list() -> Vec<DeviceInfo> {
        let mut devices = newest_wgpu::list();
        devices.push(Self::cpu().info().clone());
        devices
    }

    pub(crate) fn gpu_with_limits(limits: RequestedLimits) -> Result<Self> {
        block_on(newest_wgpu::open(limits, true, 0))?
    }
}

#[cfg(not(any(feature = "wgpu-30", feature = "wgpu-31")))]
mod newest_wgpu {
    use super::*;

    pub async fn open(
        _: RequestedLimits,
        _allow_software: bool,
        _local_rank: usize,
    ) -> Result<Device> {
        Err(Error::NoAdapter("gradwell was built without the feature wgpu-31 or wgpu-30".into()))
    }

    pub fn list() -> Vec<DeviceInfo> {
        Vec::new()
    }
}
