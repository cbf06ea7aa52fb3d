//! Sharing a device's memory out: whether a job's data stays on it, or is streamed through it.

use std::cell::Cell;
use std::sync::Arc;

use super::{Budget, Device, PORTABLE_BINDING, Paging};
use crate::{Error, Result};

/// The most words in a streamed shard: 16 MiB, which a bus moves in about a millisecond.
const STREAMED: usize = 1 << 22;
/// The least budget. A GPU's kernel arguments alone take a quarter of it.
const LEAST_BYTES: u64 = 1 << 18;

/// What a job holds, in words.
pub(crate) struct Needs {
    pub data: usize,
    pub longest_row: usize,
    /// About all else, but for buffers that [`Device::spare`] bounds.
    pub state: usize,
}

impl Device {
    /// Another handle on this device, whose buffers never hold more than `bytes` together. Its clones
    /// share that budget, and what other handles hold does not count.
    ///
    /// Data that does not fit is then streamed from host memory, a shard at a time, as it also is when
    /// a device with no budget runs out. That serves networks, the solvers that take full gradients,
    /// SVRG and SVRG-ADMM. Others are refused by name, and so is a job whose state alone is too large.
    ///
    /// ```
    /// # use gradwell::{Dataset, Device, Loss, Problem, Solver, ndarray::Array2};
    /// let x = Array2::from_shape_fn((4000, 250), |(i, j)| ((i * j) % 17) as f32);
    /// let data = Dataset::classes(x, (0..4000).map(|i| i % 3 == 0))?; // 4 MB
    /// let device = Device::auto()?.with_memory_budget(1_000_000)?;
    /// let solution = Problem::new(&data, Loss::Logistic).l2(1.0).solve(&device, Solver::auto())?;
    /// assert!(solution.converged() && solution.report().peak_device_bytes() <= 1_000_000);
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    pub fn with_memory_budget(&self, bytes: u64) -> Result<Self> {
        if bytes < LEAST_BYTES {
            let reason = format!("it is {bytes} bytes, and must be at least 256 KiB");
            return Err(Error::setting("device memory", reason));
        }
        let words = usize::try_from(bytes / 4).unwrap_or(usize::MAX);
        Ok(Self { budget: Arc::new(Budget::of(bytes)), planned: Some(words), ..self.clone() })
    }

    /// A device that runs out at `bytes`, with no warning to those who plan.
    #[cfg(test)]
    pub(crate) fn as_small_as(&self, bytes: u64) -> Self {
        Self { budget: Arc::new(Budget::of(bytes)), ..self.clone() }
    }

    /// The most words in a shard of data that stays on the device.
    pub(crate) fn whole_shard(&self) -> usize {
        self.limits().binding.min(PORTABLE_BINDING)
    }

    /// The most words in a buffer for rows that are taken a part at a time.
    pub(crate) fn part(&self) -> usize {
        self.whole_shard().min(self.planned.map_or(usize::MAX, |words| words / 8))
    }

    /// The most words in a buffer that only makes work faster.
    pub(crate) fn spare(&self) -> usize {
        self.limits().binding.min(self.planned.map_or(usize::MAX, |words| words / 64))
    }

    /// The words that are kept free for kernel arguments, whose pages double as a submit grows.
    pub(super) fn reserve(&self) -> usize {
        self.planned.map_or(0, |_| (4 * self.spare()).clamp(1 << 14, 1 << 21))
    }

    /// Whether so many more words fit the budget.
    pub(crate) fn has_room(&self, words: usize) -> bool {
        words.saturating_add(self.reserve()) <= self.budget.left()
    }

    /// Whether data may have to be streamed.
    pub(crate) fn is_tight(&self) -> bool {
        self.planned.is_some() || self.has_run_out
    }

    /// Whether an attempt at this job with all of its data on the device has failed.
    pub(crate) fn has_run_out(&self) -> bool {
        self.has_run_out
    }

    /// How to stream a job's data, if it must be and that helps.
    pub(crate) fn paging(&self, Needs { data, longest_row, state }: Needs) -> Option<Paging> {
        let state = state + self.planned.map_or(0, |_| 4 * self.spare().min(1 << 23));
        let fills_host =
            self.shares_host_memory() && !crate::memory::is_free(4.0 * (data + state) as f64);
        let room = match self.planned {
            Some(_) if self.has_run_out => self.part() / 4,
            Some(_) if !fills_host => {
                self.budget.left().saturating_sub(state + self.reserve()).max(self.part())
            }
            _ => (data / 8).min(2 * STREAMED).min(self.part()),
        };
        // One shard is uploaded while another is read, and any others stay for the next pass.
        let words = (room / if self.planned.is_some() { 4 } else { 2 }).min(STREAMED);
        let words = words.max(2 * longest_row).min(self.whole_shard());
        let is_short = self.has_run_out || fills_host || self.planned.is_some() && data > room;
        let slots = if self.has_run_out { 2 } else { (room / words).max(2) };
        (is_short && data > slots * words).then_some(Paging { words, slots })
    }

    /// Runs a job, and if the device runs out before the job has `begun`, runs it again streamed.
    pub(crate) fn or_streamed<T>(
        &self,
        mut job: impl FnMut(&Self, &Cell<bool>) -> Result<T>,
    ) -> Result<T> {
        let begun = Cell::new(false);
        let outcome = match job(self, &begun) {
            Err(Error::OutOfMemory(_)) if !begun.get() => {
                // A GPU frees dropped buffers only once it is idle.
                self.stream().finish()?;
                job(&Self { has_run_out: true, ..self.clone() }, &begun)
            }
            outcome => outcome,
        };
        outcome.map_err(|error| match error {
            Error::OutOfMemory(why) if self.planned.is_some() => Error::Limit(why),
            other => other,
        })
    }
}
