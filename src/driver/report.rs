//! A run's progress, and its final report.

use std::panic::AssertUnwindSafe;

use web_time::Instant;

use crate::device::PeakMemory;
use crate::objective::WorkDone;
use crate::ranks::Traffic;
use crate::{Counters, Device, Error, Model, Ranks, Residuals, Result, Round};

/// What a run has done so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub steps: u64,
    pub losses: Vec<f64>,
    pub validation_losses: Vec<f64>,
    pub best_epoch: Option<usize>,
    pub residuals: Option<Residuals>,
    pub resumed_from: Option<usize>,
    /// A solver's passes over the data. It has a loss for each round, so the losses do not count its epochs.
    passes: Option<usize>,
    rounds_seen: usize,
}

impl History {
    /// That of several runs of a solver, which has no losses.
    pub fn of_solver(work_done: WorkDone) -> Self {
        Self { steps: work_done.steps, passes: Some(work_done.epochs), ..Self::default() }
    }

    pub fn epochs(&self) -> usize {
        self.passes.unwrap_or(self.losses.len())
    }

    /// Adds those of a solver's `rounds` that are new. The first is the start, which adds no loss.
    pub fn append_rounds(&mut self, rounds: &[Round]) {
        let new = rounds.iter().skip(self.rounds_seen.max(1));
        self.rounds_seen = rounds.len();
        self.losses.extend(new.map(Round::objective).filter(|objective| objective.is_finite()));
        if let Some(last) = rounds.last() {
            self.passes = Some(last.epochs);
            self.steps = last.steps;
        }
    }
}

/// It only reads, so a panic in it leaves nothing half changed.
type ModelReader<'a> = &'a (dyn Fn() -> Result<Model> + Sync);

/// What an observer sees, several times a second and after each epoch.
pub struct Progress<'a> {
    pub(crate) history: &'a History,
    pub(crate) planned_steps: u64,
    pub(crate) read_model: Option<AssertUnwindSafe<ModelReader<'a>>>,
}

impl std::fmt::Debug for Progress<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Progress")
            .field("history", self.history)
            .field("planned_steps", &self.planned_steps)
            .finish_non_exhaustive()
    }
}

impl Progress<'_> {
    /// The steps sent to the device.
    pub fn steps(&self) -> u64 {
        self.history.steps
    }

    /// The passes over the data that are known to be done.
    pub fn epochs(&self) -> usize {
        self.history.epochs()
    }

    /// The steps in the whole run, unless it stops early.
    pub fn planned_steps(&self) -> u64 {
        self.planned_steps
    }

    /// [`Report::losses`] so far. On a GPU they arrive an epoch late, so that it never waits.
    pub fn losses(&self) -> &[f64] {
        &self.history.losses
    }

    /// [`Report::validation_losses`] so far.
    pub fn validation_losses(&self) -> &[f64] {
        &self.history.validation_losses
    }

    /// Reads an [`Mlp`](crate::Mlp)'s network as it stands, before any averaging. On a GPU, that waits for the steps so far.
    pub fn model(&self) -> Result<Model> {
        let not_a_network = || Error::State("only the run of an Mlp has a model to read".into());
        self.read_model.as_ref().ok_or_else(not_a_network)?.0()
    }
}

/// The losses and the cost of a finished run.
#[derive(Clone, Debug)]
pub struct Report {
    history: History,
    seconds: f64,
    counters: Counters,
    peak_device_bytes: u64,
    traffic: Traffic,
}

/// The clock and the counters at a run's start.
pub(crate) struct RunStart<'a> {
    device: &'a Device,
    pub ranks: &'a Ranks,
    traffic: Traffic,
    time: Instant,
    peak: PeakMemory,
    counters: Counters,
}

impl RunStart<'_> {
    pub fn seconds(&self) -> f64 {
        self.time.elapsed().as_secs_f64()
    }

    pub fn finish(self, history: History) -> Report {
        Report {
            history,
            counters: self.device.counters().since(&self.counters),
            traffic: self.ranks.traffic().since(self.traffic),
            peak_device_bytes: self.peak.bytes(),
            seconds: self.seconds(),
        }
    }
}

impl Report {
    pub(crate) fn start<'a>(device: &'a Device, ranks: &'a Ranks) -> RunStart<'a> {
        RunStart {
            device,
            ranks,
            traffic: ranks.traffic(),
            time: Instant::now(),
            peak: device.watch_peak(),
            counters: device.counters(),
        }
    }

    /// The epochs run, one that an observer cut short included. For a solver: its passes over the data.
    pub fn epochs(&self) -> usize {
        self.history.epochs()
    }

    /// The epochs that were done in the checkpoint that the run resumed from. Epochs, steps and losses
    /// include that part of the run, and the time and the counters do not.
    pub fn resumed_from_epoch(&self) -> Option<usize> {
        self.history.resumed_from
    }

    /// The steps taken.
    pub fn steps(&self) -> u64 {
        self.history.steps
    }

    /// Each epoch's mean loss, with every batch scored just before its step. For a solver: the
    /// objective after each round.
    pub fn losses(&self) -> &[f64] {
        &self.history.losses
    }

    /// The mean loss of the held-out rows after each epoch. Empty if none were held out.
    pub fn validation_losses(&self) -> &[f64] {
        &self.history.validation_losses
    }

    /// The epoch, counted from 1, whose weights were kept for their validation loss.
    pub fn best_epoch(&self) -> Option<usize> {
        self.history.best_epoch
    }

    /// The residuals of the result, if a solver split its penalty.
    pub fn residuals(&self) -> Option<Residuals> {
        self.history.residuals
    }

    /// The time from the data in host memory to the finished result.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// The most that gradwell's buffers on the device held at once during the run. It leaves out a caller's
    /// own buffers, the driver's, and transfers that wait in host memory.
    pub fn peak_device_bytes(&self) -> u64 {
        self.peak_device_bytes
    }

    /// The times that the [`Ranks`] waited for each other during the run. One process alone has none.
    pub fn exchanges(&self) -> u64 {
        self.traffic.exchanges
    }

    /// The bytes that this rank put into its [exchanges](Self::exchanges) with the others.
    pub fn bytes_exchanged(&self) -> u64 {
        self.traffic.bytes
    }

    /// The work done on the device during the run.
    pub fn counters(&self) -> Counters {
        self.counters
    }
}
