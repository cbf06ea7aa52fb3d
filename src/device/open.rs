//! Choosing and opening a device.

#[cfg(all(feature = "wgpu-30", not(feature = "wgpu-31")))]
use super::wgpu30::gpu::adapter as newest;
#[cfg(feature = "wgpu-31")]
use super::wgpu31::gpu::adapter as newest;
use super::{Device, DeviceInfo};
use crate::{Error, Result};

/// Held while adapters are looked for. Each wgpu version counts the users of OpenGL's one display by
/// itself, and would close it under the other.
#[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
pub(super) static SEARCHING: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// The limits to ask an adapter for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ceiling {
    /// All that it offers.
    Adapter,
    /// The same, with nothing proved, for a driver that compiles kernels and runs none.
    CompilerOnly,
    /// wgpu's defaults.
    Portable,
    /// wgpu's defaults, with bindings of this many words and the kernels of a discrete GPU.
    #[cfg(test)]
    Discrete(usize),
}

impl Ceiling {
    fn from_env() -> Result<Self> {
        match variable("GRADWELL_LIMITS").as_str() {
            "" | "adapter" => Ok(Self::Adapter),
            "default" => Ok(Self::Portable),
            other => Err(Error::setting(
                "GRADWELL_LIMITS",
                format!("{other:?} is not adapter or default"),
            )),
        }
    }
}

fn variable(name: &str) -> String {
    std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_lowercase()
}

impl Device {
    /// A hardware GPU if there is one, else the CPU backend. An adapter that fails to open, or to run a
    /// tiny kernel, is passed over with a warning.
    ///
    /// The variable `GRADWELL_DEVICE` (`gpu` or `cpu`) overrides the choice.
    pub fn auto() -> Result<Self> {
        pollster::block_on(Self::auto_async())
    }

    /// The best wgpu adapter, a software one included, or [`Error::NoAdapter`].
    ///
    /// `WGPU_BACKEND`, `WGPU_ADAPTER_NAME` and `WGPU_POWER_PREF` are honoured.
    /// `GRADWELL_LIMITS=default` keeps the device to wgpu's default limits.
    pub fn gpu() -> Result<Self> {
        pollster::block_on(Self::gpu_async())
    }

    /// The async form of [`auto`](Self::auto).
    pub async fn auto_async() -> Result<Self> {
        Self::auto_in_turn(0).await
    }

    /// The async form of [`gpu`](Self::gpu).
    pub async fn gpu_async() -> Result<Self> {
        Self::gpu_in_turn(0).await
    }

    /// Each `turn` takes the next of the adapters that are like the best.
    pub(crate) async fn auto_in_turn(turn: usize) -> Result<Self> {
        match variable("GRADWELL_DEVICE").as_str() {
            "cpu" => Ok(Self::cpu()),
            "gpu" => Self::gpu_in_turn(turn).await,
            "" | "auto" => match newest::open(Ceiling::from_env()?, false, turn).await {
                Err(Error::NoAdapter(_)) => Ok(Self::cpu()),
                Err(failure) => {
                    log::warn!("{failure}; using the CPU backend");
                    Ok(Self::cpu())
                }
                opened => opened,
            },
            other => {
                Err(Error::setting("GRADWELL_DEVICE", format!("{other:?} is not auto, gpu or cpu")))
            }
        }
    }

    pub(crate) async fn gpu_in_turn(turn: usize) -> Result<Self> {
        newest::open(Ceiling::from_env()?, true, turn).await
    }

    /// The adapters that [`gpu`](Self::gpu) chooses from, best first, then the CPU backend.
    pub fn list() -> Vec<DeviceInfo> {
        let mut devices = newest::list();
        devices.push(Self::cpu().info().clone());
        devices
    }

    pub(crate) fn gpu_within(ceiling: Ceiling) -> Result<Self> {
        pollster::block_on(newest::open(ceiling, true, 0))
    }
}

#[cfg(not(any(feature = "wgpu-30", feature = "wgpu-31")))]
mod newest {
    use super::*;

    pub async fn open(_: Ceiling, _allow_software: bool, _turn: usize) -> Result<Device> {
        Err(Error::NoAdapter("gradwell was built without the feature wgpu-31 or wgpu-30".into()))
    }

    pub fn list() -> Vec<DeviceInfo> {
        Vec::new()
    }
}
