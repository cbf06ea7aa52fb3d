//! Turning wgpu's errors into ours.
//!
//! Error scopes are local to a thread and leave a device's own handlers alone, so the same code
//! serves a device that the caller lent.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::{Gpu, wgpu};
use crate::{Error, Result};

/// A wait is cut into slices, so that time in which the process is stopped does not count.
const SLICE: Duration = Duration::from_secs(1);
const MOST_SLICES: u32 = 600;

impl Gpu {
    pub(super) fn full(&self) -> Error {
        Error::OutOfMemory(format!("{} is full", self.info.name()))
    }

    /// Runs wgpu calls, and returns the first error that they raised.
    pub(super) fn guarded<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [validation, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let value = calls();
        let raised = [memory, internal, validation].map(|scope| pollster::block_on(scope.pop()));
        match raised.into_iter().flatten().next() {
            Some(wgpu::Error::OutOfMemory { .. }) => Err(self.full()),
            Some(error) => self.check_alive().and(Err(Error::Device(
                error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
            ))),
            None => self.check_alive().map(|()| value),
        }
    }

    /// A lost device raises no errors, and only its owner's callback hears of the loss. So this makes
    /// a mistake that no living device lets pass.
    pub(super) fn check_alive(&self) -> Result<()> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::Validation);
        drop(self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 0,
            usage: wgpu::BufferUsages::empty(),
            mapped_at_creation: false,
        }));
        pollster::block_on(scope.pop()).map(drop).ok_or_else(|| self.loss("it takes no commands"))
    }

    /// Waits for one submission, or for all.
    pub(super) fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.persist(|slice| {
            let submission_index = submission_index.clone();
            let wait = wgpu::PollType::Wait { submission_index, timeout: Some(slice) };
            // wgpu panics if the driver fails during a wait.
            let waited = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
            self.check_alive()?;
            match waited.map_err(|_| self.loss("the driver failed"))? {
                Ok(_) => Ok(Some(())),
                Err(wgpu::PollError::Timeout) => Ok(None),
                Err(cause) => Err(Error::Device(cause.to_string())),
            }
        })
    }

    /// Repeats an `attempt`, which is to wait for the time that it is given, until it has a value.
    pub(super) fn persist<T>(
        &self,
        mut attempt: impl FnMut(Duration) -> Result<Option<T>>,
    ) -> Result<T> {
        let silent = || {
            let minutes = (SLICE * MOST_SLICES).as_secs() / 60;
            Err(self.loss(format!("it has not answered for {minutes} minutes")))
        };
        (0..MOST_SLICES).find_map(|_| attempt(SLICE).transpose()).unwrap_or_else(silent)
    }

    /// With the driver's reason where that is known, or else the `symptom`.
    pub(super) fn loss(&self, symptom: impl ToString) -> Error {
        let reason = self.lost.get().cloned().unwrap_or_else(|| symptom.to_string());
        Error::DeviceLost(format!("{}: {reason}", self.info.name()))
    }
}
