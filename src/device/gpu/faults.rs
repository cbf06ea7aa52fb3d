//! Turning wgpu's errors into ours.
//!
//! Error scopes are local to a thread and leave a device's own handler alone, so the same code
//! serves a device that the caller lent.

use super::{Gpu, wgpu};
use crate::{Error, Result};

impl Gpu {
    /// Runs wgpu calls, and returns the first error that they raised.
    pub(super) fn guarded<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [validation, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let value = calls();
        let raised = [memory, internal, validation].map(|scope| pollster::block_on(scope.pop()));
        let raised = raised.into_iter().flatten().next();
        if raised.is_some() {
            // wgpu 30 tells of a lost device only when polled.
            let _ = self.device.poll(wgpu::PollType::Poll);
        }
        self.check_alive()?;
        match raised {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(Error::OutOfMemory(format!("{} is full", self.info.name())))
            }
            Some(error) => Err(Error::Device(
                error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
            )),
        }
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(Error::DeviceLost(reason.clone())))
    }

    /// Waits for one submission, or for all.
    pub(super) fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let waited = self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        self.check_alive()?;
        waited.map(drop).map_err(|cause| Error::Device(cause.to_string()))
    }
}
