//! Turns wgpu's errors into ours. When they become known depends on the platform.

use super::{Gpu, wgpu};
use crate::{Error, Result};

impl Gpu {
    pub(super) fn out_of_memory(&self) -> Error {
        Error::OutOfMemory(format!("{} is full", self.info.name()))
    }

    /// The error for a lost device, with the driver's reason if that is known, or else `symptom`.
    pub(super) fn device_lost(&self, symptom: impl ToString) -> Error {
        let reason = self.lost_reason.get().cloned().unwrap_or_else(|| symptom.to_string());
        Error::DeviceLost(format!("{}: {reason}", self.info.name()))
    }

    /// Fails if our device-lost callback has run. A caller's device has no callback of ours.
    pub(super) fn check_lost_callback(&self) -> Result<()> {
        self.lost_reason.get().map_or(Ok(()), |reason| Err(self.device_lost(reason)))
    }
}

/// Catches every kind of error until it is popped. Scopes leave a device's handlers alone, so they also serve a caller's.
pub(super) struct ErrorScopes([wgpu::ErrorScopeGuard; 3]);

impl ErrorScopes {
    pub fn push(device: &wgpu::Device) -> Self {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        Self([Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter)))
    }

    /// The gravest error that was raised.
    pub fn pop(self) -> impl Future<Output = Option<wgpu::Error>> + Send {
        let [validation, internal, memory] = self.0;
        let [memory, internal, validation] =
            [memory, internal, validation].map(|scope| scope.pop());
        async { memory.await.or(internal.await).or(validation.await) }
    }
}

pub(super) fn one_line(cause: impl ToString) -> String {
    Vec::from_iter(cause.to_string().split_whitespace()).join(" ")
}
