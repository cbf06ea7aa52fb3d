//! A device's description.

use std::fmt;

/// The name and kind of a device. It serialises as `name`, `backend` and `software`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct DeviceInfo {
    pub(super) name: String,
    pub(super) backend: &'static str,
    pub(super) software: bool,
}

impl DeviceInfo {
    /// The adapter's name, or the CPU backend's instruction set and thread count.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `cpu` for the native backend, else wgpu's: `vulkan`, `metal`, `dx12`, `gl` or `webgpu`.
    pub fn backend(&self) -> &str {
        self.backend
    }

    /// Whether this adapter emulates a GPU on the CPU. Its times say nothing about a GPU.
    pub fn is_software(&self) -> bool {
        self.software
    }

    /// Whether this is the native CPU backend.
    pub fn is_cpu(&self) -> bool {
        self.backend == "cpu"
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_cpu(), self.software) {
            (true, _) => f.write_str(&self.name),
            (false, true) => write!(f, "{} [{}, software adapter]", self.name, self.backend),
            (false, false) => write!(f, "{} [{}]", self.name, self.backend),
        }
    }
}
