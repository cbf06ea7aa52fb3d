//! Submitting work, and awaiting it.

use std::sync::Arc;

use futures_channel::oneshot;
use futures_util::future::join_all;

use super::super::{Gpu, wgpu};
use crate::Result;
use crate::blocking::{block_on, can_block};
use crate::device::Readback;

/// Completes when the work submitted up to some point is done, or the device is lost.
pub(in super::super) type Submission = oneshot::Receiver<()>;

impl Gpu {
    pub(in super::super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<Submission> {
        self.catch_errors(|| self.queue.submit([encoder.finish()]))?;
        Ok(self.work_done())
    }

    /// Keeps the host from running further ahead of the device than `submission`, where it can wait.
    pub(in super::super) fn throttle(&self, submission: Submission) -> Result<()> {
        if can_block() {
            _ = block_on(submission)?;
        }
        self.check_alive()
    }

    /// Waits for all submissions.
    pub(in super::super) fn wait_until_idle(&self) -> Result<()> {
        _ = block_on(self.work_done())?;
        block_on(self.outcomes_known())?;
        self.check_alive()
    }

    /// Starts mapping `buffers`, which the last submission fills. `take` is called once they are mapped.
    pub(in super::super) fn read_when_mapped(
        self: &Arc<Self>,
        buffers: &[wgpu::Buffer],
        _: &Submission,
        take: impl FnOnce() -> Result<Vec<f32>> + Send + 'static,
    ) -> Result<Readback> {
        let map = |buffer: &wgpu::Buffer| {
            let (sender, receiver) = oneshot::channel();
            buffer.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
            receiver
        };
        let mappings = self.catch_errors(|| join_all(buffers.iter().map(map)))?;
        let (gpu, outcomes_known) = (self.clone(), self.outcomes_known());
        Ok(Readback::awaiting(async move {
            let mappings = mappings.await;
            outcomes_known.await;
            gpu.check_alive()?;
            match mappings.iter().all(|mapping| matches!(mapping, Ok(Ok(())))) {
                true => take(),
                false => Err(gpu.device_lost("it gives nothing back")),
            }
        }))
    }

    fn work_done(&self) -> Submission {
        let (sender, receiver) = oneshot::channel();
        self.queue.on_submitted_work_done(move || _ = sender.send(()));
        receiver
    }
}
