//! An ordered stream of operations on one device.

use std::any::Any;

use bytemuck::Pod;

use super::op::Op;
use super::paging::{Slots, is_paged};
use super::{Buffer, Device, Limits, Readback, Span};
use crate::Result;

/// A backend's side of a [`Stream`]. Calls take effect in the order they are made.
pub(crate) trait Recorder: Any + Send + Sync {
    fn record(&mut self, op: Op<'_, '_>) -> Result<()>;
    /// Whether it takes a pass, or steps, as a whole.
    fn fuses(&self, op: &Op<'_, '_>) -> bool;
    fn write(&mut self, to: Span<'_>, words: &[f32]) -> Result<()>;

    /// Writes what `fill` makes of zeros, into a part of a buffer that is still new.
    fn write_with(&mut self, to: Span<'_>, fill: &mut dyn FnMut(&mut [f32])) -> Result<()> {
        let mut words = vec![0.0; to.len];
        fill(&mut words);
        self.write(to, &words)
    }

    /// Has `fill` set every word of `to`. On a GPU it does so while what was recorded before runs.
    fn refill(&mut self, to: Span<'_>, fill: &dyn Fn(&mut [f32])) -> Result<()> {
        self.write_with(to, &mut |words| fill(words))
    }

    /// Starts what is recorded, and returns once at most one submit is left running.
    fn submit(&mut self) -> Result<()>;
    /// Submits, with a copy of `spans` to the host at the end.
    fn read(&mut self, spans: &[Span<'_>]) -> Result<Readback>;
    /// Submits, and waits until the device is idle.
    fn finish(&mut self) -> Result<()>;

    /// Times each kernel from now on, if it can.
    fn start_stopwatch(&mut self) -> Result<()> {
        Ok(())
    }

    /// Each kernel's name and seconds.
    fn stop_stopwatch(&mut self) -> Result<Vec<(String, f64)>> {
        Ok(Vec::new())
    }
}

/// Records operations, and weighs them so that a submit is large enough to be cheap and short
/// enough for a driver's watchdog.
pub(crate) struct Stream {
    recorder: Box<dyn Recorder>,
    pub(super) device: Device,
    limits: Limits,
    /// Of the next submit: its work, and about the words of its kernels' arguments.
    load: (u64, usize),
    most_arguments: usize,
    pub(super) slots: Slots,
    submits_itself: bool,
}

/// However small its operations, a submit is full at this many.
const OPS_PER_SUBMIT: u64 = 1024;
/// The words of rows that are staged on the host at once.
const STAGED: usize = 1 << 21;

impl Stream {
    pub(super) fn new(recorder: Box<dyn Recorder>, device: Device) -> Self {
        let (limits, slots) = (device.limits(), Slots::default());
        let most_arguments = if device.reserve() > 0 { device.reserve() / 8 } else { usize::MAX };
        Self { recorder, device, limits, load: (0, 0), most_arguments, slots, submits_itself: true }
    }

    /// A stream whose commands all go to a caller's encoder, and so must never overtake it.
    #[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
    pub fn for_callers_encoder(self) -> Self {
        Self { submits_itself: false, ..self }
    }

    pub fn record(&mut self, op: Op<'_, '_>) -> Result<()> {
        match op {
            _ if is_paged(&op) => return self.record_paged(op),
            Op::Pass(pass) if !self.recorder.fuses(&op) => {
                return pass.expand(|op| self.record(op));
            }
            Op::Steps(steps) if !self.recorder.fuses(&op) => {
                return steps.expand(|op| self.record(op));
            }
            _ => {}
        }
        if !self.submits_itself {
            return self.recorder.record(op);
        }
        // Callers submit between steps. This catches one step that is worth several submits.
        if self.load.0 >= 2 * self.limits.work_per_submit || self.load.1 >= self.most_arguments {
            self.submit()?;
        }
        self.load.1 += op.arguments();
        self.load.0 +=
            op.work().max(op.dispatches() * self.limits.work_per_submit / OPS_PER_SUBMIT);
        self.recorder.record(op)
    }

    /// Accounts for work of unknown size, `per_submit` of which fill a submit.
    pub fn charge(&mut self, per_submit: u64) {
        self.load.0 += self.limits.work_per_submit / per_submit;
    }

    /// Whether a submit's worth of work is waiting.
    pub fn is_full(&self) -> bool {
        self.load.0 >= self.limits.work_per_submit
    }

    /// Fills `to` with 32-bit values, after everything recorded so far.
    pub fn write<T: Pod>(&mut self, to: Span<'_>, values: &[T]) -> Result<()> {
        let words = bytemuck::cast_slice(values);
        assert_eq!(to.len, words.len());
        self.recorder.write(to, words)
    }

    /// Has `fill` make the words of a part of a new buffer. The CPU backend lends its own, uncopied.
    pub fn write_with(&mut self, to: Span<'_>, mut fill: impl FnMut(&mut [f32])) -> Result<()> {
        self.recorder.write_with(to, &mut fill)
    }

    /// Fills a new buffer with rows of `stride` words. `fill` makes them, from the row that it is given.
    pub fn write_rows(
        &mut self,
        to: &Buffer,
        stride: usize,
        fill: impl Fn(usize, &mut [f32]),
    ) -> Result<()> {
        let at_once = STAGED.next_multiple_of(stride);
        (0..to.len()).step_by(at_once).try_for_each(|at| {
            self.write_with(to.span(at..to.len().min(at + at_once)), |words| {
                fill(at / stride, words)
            })
        })
    }

    pub(super) fn refill(&mut self, to: Span<'_>, fill: &dyn Fn(&mut [f32])) -> Result<()> {
        self.load = (0, 0);
        self.recorder.refill(to, fill)
    }

    pub fn submit(&mut self) -> Result<()> {
        self.load = (0, 0);
        self.recorder.submit()
    }

    pub fn read(&mut self, spans: &[Span<'_>]) -> Result<Readback> {
        self.load = (0, 0);
        self.recorder.read(spans)
    }

    /// Reads one span, and waits for it.
    pub fn fetch(&mut self, span: Span<'_>) -> Result<Vec<f32>> {
        self.read(&[span])?.wait()
    }

    pub fn copy(&mut self, from: &Buffer, to: &Buffer) -> Result<()> {
        self.record(Op::Copy { from: from.all(), to: to.all() })
    }

    pub fn finish(&mut self) -> Result<()> {
        self.load = (0, 0);
        self.recorder.finish()
    }

    /// The name and the seconds of each kernel that `record` launches. Empty if they cannot be timed.
    pub fn profile(
        &mut self,
        record: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<(String, f64)>> {
        self.recorder.start_stopwatch()?;
        record(self)?;
        self.recorder.stop_stopwatch()
    }

    /// Runs a stretch of recording. The CPU backend runs it inside its thread pool, where the
    /// forks and joins of successive operations cost no thread wake-up.
    pub fn run<T: Send>(&mut self, record: impl FnOnce(&mut Self) -> T + Send) -> T {
        if self.limits.queued { record(self) } else { rayon::scope(|_| record(self)) }
    }

    /// The backend's recorder, for the adapters that share an encoder with the caller.
    #[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
    pub fn recorder<R: Recorder>(&mut self) -> &mut R {
        let recorder: &mut dyn Any = self.recorder.as_mut();
        recorder.downcast_mut().expect("the stream of this backend")
    }
}
