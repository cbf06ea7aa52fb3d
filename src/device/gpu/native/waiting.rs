//! Submitting work, and blocking a thread until it is done.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::super::{Gpu, submit, wgpu};
use crate::Result;
use crate::device::Readback;

/// A wait is made of many short ones, so that time in which the process is stopped does not count.
const WAIT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_WAIT_INTERVALS: u32 = 600;

pub(in super::super) type Submission = wgpu::SubmissionIndex;

impl Gpu {
    pub(in super::super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<Submission> {
        let index = self.catch_errors(|| submit(&self.queue, encoder.finish()))?;
        index.ok_or_else(|| self.device_lost("a submit was refused"))
    }

    /// Keeps the host from running further ahead of the device than `submission`.
    pub(in super::super) fn throttle(&self, submission: Submission) -> Result<()> {
        self.wait(Some(submission))
    }

    /// Starts mapping `buffers`, which `submission` fills. `take` is called once they are mapped.
    pub(in super::super) fn read_when_mapped(
        self: &Arc<Self>,
        buffers: &[wgpu::Buffer],
        submission: &Submission,
        take: impl FnOnce() -> Result<Vec<f32>> + Send + 'static,
    ) -> Result<Readback> {
        let (sender, receiver) = mpsc::channel();
        self.catch_errors(|| {
            for buffer in buffers {
                let sender = sender.clone();
                buffer.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
            }
        })?;
        let (gpu, submission, count) = (self.clone(), submission.clone(), buffers.len());
        Ok(Readback::new(move || {
            gpu.wait(Some(submission))?;
            (0..count).try_for_each(|_| gpu.wait_for_callback(&receiver))?;
            take()
        }))
    }

    /// A finished `poll` is not enough: another thread's may have taken the map callbacks and not
    /// yet run them.
    fn wait_for_callback(
        &self,
        receiver: &mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
    ) -> Result<()> {
        self.retry_until_timeout(|interval| match receiver.recv_timeout(interval) {
            Ok(mapping) => mapping.map(Some).map_err(|cause| self.device_lost(cause)),
            Err(mpsc::RecvTimeoutError::Timeout) => self.wait_until_idle().map(|()| None),
            Err(cause) => Err(self.device_lost(cause)),
        })
    }

    /// Waits for one submission, or with `None` for all.
    fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.retry_until_timeout(|interval| {
            let submission_index = submission_index.clone();
            let wait = wgpu::PollType::Wait { submission_index, timeout: Some(interval) };
            // wgpu panics if the driver fails during a wait.
            let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
            if self.is_compiler_only {
                return Ok(Some(()));
            }
            match polled.map_err(|_| self.device_lost("the driver failed"))? {
                Ok(_) => self.check_lost_callback().map(Some),
                Err(wgpu::PollError::Timeout) => self.check_alive().map(|()| None),
                Err(cause) => Err(self.device_error(cause)),
            }
        })
    }

    /// Waits for all submissions. A destroyed device also becomes idle, so that is checked for.
    pub(in super::super) fn wait_until_idle(&self) -> Result<()> {
        self.wait(None)?;
        self.check_alive()
    }

    /// Repeats `attempt` until it returns a value. Each attempt should block for the time that it
    /// is given. A device that outlasts them all counts as lost.
    pub(in super::super) fn retry_until_timeout<T>(
        &self,
        mut attempt: impl FnMut(Duration) -> Result<Option<T>>,
    ) -> Result<T> {
        let outcome = (0..MAX_WAIT_INTERVALS).find_map(|_| attempt(WAIT_INTERVAL).transpose());
        outcome.unwrap_or_else(|| {
            let minutes = (WAIT_INTERVAL * MAX_WAIT_INTERVALS).as_secs() / 60;
            Err(self.device_lost(format!("it has not answered for {minutes} minutes")))
        })
    }
}
