//! The loop that trains with an update rule.
//!
//! ```text
//! until the planned epochs are done, or early stopping or the observer ends the run:
//!     draw the epoch's batches, and take a step on each
//!     read back the epoch's loss, and any validation loss
//!     write any checkpoint
//! ```
//!
//! The observer may stop the run within an epoch, and a resumed run carries on from that step.

use std::ops::ControlFlow;

use super::loss_history::LossHistory;
use super::{EarlyStopping, Progress, Stepper};
use crate::data::{Batch, BatchSampler, Shards};
use crate::device::{Readback, Stream};
use crate::objective::{LossAccumulator, Objective};
use crate::storage::{Checkpointer, Checkpoints, StateDict};
use crate::{Device, Recipe, Result, Sampling};

/// Sees the progress of a run, and may stop it.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(&Progress<'_>) -> ControlFlow<()>;

/// The steps between calls of the observer if there are several ranks, which must all call it at the same step.
const STEPS_PER_OBSERVATION: usize = 32;

/// The settings of an [`EpochLoop`].
#[derive(Clone, Debug)]
pub(crate) struct TrainingPlan {
    pub recipe: Recipe,
    pub epochs: usize,
    pub batch_size: usize,
    pub sampling: Sampling,
    pub seed: u64,
}

/// An epoch's losses, on their way back from the device.
struct PendingLoss {
    slots: Readback,
    rows: usize,
}

pub(crate) struct EpochLoop<'a> {
    plan: &'a TrainingPlan,
    stream: &'a mut Stream,
    objective: &'a mut dyn Objective,
    stepper: Stepper,
    sampler: BatchSampler,
    losses: LossAccumulator,
    loss_history: LossHistory,
    steps_per_epoch: usize,
    /// Whether the device works on while the host goes ahead.
    is_queued: bool,
    epochs_done: usize,
    /// The steps taken in the epoch that is under way.
    steps_done: usize,
    /// Whether the observer has ended the run.
    is_stopped: bool,
}

impl<'a> EpochLoop<'a> {
    pub fn new(
        plan: &'a TrainingPlan,
        device: &Device,
        stream: &'a mut Stream,
        shards: &Shards,
        objective: &'a mut dyn Objective,
    ) -> Result<Self> {
        Ok(Self {
            plan,
            stream,
            stepper: Stepper::new(device, &plan.recipe, objective)?,
            sampler: BatchSampler::new(device, shards, plan.batch_size)?,
            losses: LossAccumulator::new(device, shards.rows(), plan.batch_size)?,
            loss_history: LossHistory::new(objective, &shards.partition.ranks),
            objective,
            steps_per_epoch: shards.rows().div_ceil(plan.batch_size),
            is_queued: device.limits().is_queued && shards.partition.ranks.is_single_rank(),
            epochs_done: 0,
            steps_done: 0,
            is_stopped: false,
        })
    }

    /// Runs the epochs. The resulting weights are left in `early_stopping` if it is given, else in the objective.
    pub fn train(
        &mut self,
        mut early_stopping: Option<&mut EarlyStopping<'_>>,
        checkpoints: &mut Checkpoints,
        observer: Observer<'_>,
    ) -> Result<()> {
        self.resume(early_stopping.as_deref_mut(), checkpoints)?;
        // A GPU's loss is awaited only once the next epoch is under way, unless it must be saved.
        let defers_losses = self.is_queued && !checkpoints.is_saving();
        let mut deferred = None;
        while !self.is_stopped
            && self.epochs_done < self.plan.epochs
            && !early_stopping.as_ref().is_some_and(|early| early.should_stop(self.epochs_done))
        {
            let epoch = self.epochs_done + 1;
            let rows = self.run_epoch(observer)?;
            // The loss of a part of an epoch is reported, but a resumed run must not see it.
            let is_whole = self.steps_done == self.steps_per_epoch;
            let mut checkpoint = None;
            if !is_whole {
                checkpoint = self.capture_checkpoint(early_stopping.as_deref_mut(), checkpoints)?;
            }
            if let Some(early_stopping) = early_stopping.as_deref_mut() {
                self.validate(early_stopping, epoch, rows)?;
            } else {
                let pending = PendingLoss { slots: self.stream.read(&[self.losses.all()])?, rows };
                self.wait_for_loss(if defers_losses {
                    deferred.replace(pending)
                } else {
                    Some(pending)
                })?;
            }
            if self.is_stopped || epoch == self.plan.epochs {
                self.wait_for_loss(deferred.take())?;
            }
            if is_whole {
                self.epochs_done = epoch;
                self.steps_done = 0;
                checkpoint = self.capture_checkpoint(early_stopping.as_deref_mut(), checkpoints)?;
            }
            self.write_checkpoint(checkpoint, checkpoints)?;
            self.observe(observer)?;
        }
        self.wait_for_loss(deferred)?;
        self.stepper.replace_by_average(self.stream, self.objective)
    }

    /// Takes the steps that are left of the next epoch. Returns the rows in all of its steps so far.
    fn run_epoch(&mut self, observer: Observer<'_>) -> Result<usize> {
        self.draw_batches(self.epochs_done + 1)?;
        if self.steps_done == 0 {
            self.losses.clear(self.stream)?;
        }
        loop {
            self.record_steps()?;
            if self.steps_done < self.steps_per_epoch {
                self.stream.submit()?;
                self.observe(observer)?;
            }
            if self.is_stopped || self.steps_done == self.steps_per_epoch {
                return Ok(self.sampler.batches().take(self.steps_done).map(Batch::len).sum());
            }
        }
    }

    /// Records steps until the epoch ends or a submit is due.
    fn record_steps(&mut self) -> Result<()> {
        self.stream.run(|stream| {
            for batch in self.sampler.batches().skip(self.steps_done) {
                let losses = self.losses.slots(self.steps_done, batch.len());
                self.stepper.step(stream, self.objective, batch, losses)?;
                self.steps_done += 1;
                self.loss_history.history.steps += 1;
                let is_submit_due = match batch.ranks().is_single_rank() {
                    true => stream.is_full(),
                    false => self.steps_done.is_multiple_of(STEPS_PER_OBSERVATION),
                };
                if is_submit_due {
                    break;
                }
            }
            Ok(())
        })
    }

    fn draw_batches(&mut self, epoch: usize) -> Result<()> {
        self.sampler.draw_epoch(self.stream, self.plan.sampling, self.plan.seed, epoch)
    }

    fn resume(
        &mut self,
        mut early_stopping: Option<&mut EarlyStopping<'_>>,
        checkpoints: &mut Checkpoints,
    ) -> Result<()> {
        if !checkpoints.is_saving_or_resuming() {
            return Ok(());
        }
        self.stream.submit()?;
        if !checkpoints.restore(|checkpointer| {
            self.save_or_restore(early_stopping.as_deref_mut(), checkpointer)
        })? {
            return Ok(());
        }
        self.loss_history.history.resumed_from = Some(self.epochs_done);
        // Even if no epoch is left, `check_last_step` needs the last epoch's batches, and the checkpoint must be
        // written.
        self.draw_batches(self.epochs_done)?;
        let checkpoint = self.capture_checkpoint(early_stopping, checkpoints)?;
        self.write_checkpoint(checkpoint, checkpoints)
    }

    fn capture_checkpoint(
        &mut self,
        early_stopping: Option<&mut EarlyStopping<'_>>,
        checkpoints: &mut Checkpoints,
    ) -> Result<Option<StateDict>> {
        if checkpoints.is_saving() {
            self.stream.submit()?;
        }
        checkpoints.capture(|checkpointer| self.save_or_restore(early_stopping, checkpointer))
    }

    /// Refuses to write weights that are not finite. No loss has seen the last step, so it looks at the weights
    /// themselves.
    fn write_checkpoint(
        &self,
        checkpoint: Option<StateDict>,
        checkpoints: &Checkpoints,
    ) -> Result<()> {
        if checkpoint
            .as_ref()
            .is_some_and(|checkpoint| !checkpoint.is_finite(Stepper::VALUES_PREFIX))
        {
            return Err(self.loss_history.diverged("a weight is no longer finite".into()));
        }
        checkpoints.write(checkpoint)
    }

    fn save_or_restore(
        &mut self,
        early_stopping: Option<&mut EarlyStopping<'_>>,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("epochs", &mut self.epochs_done)?;
        checkpointer.value("steps_of_next_epoch", &mut self.steps_done)?;
        checkpointer.require("steps_of_next_epoch", self.steps_done < self.steps_per_epoch)?;
        super::check_epoch_limit(
            checkpointer,
            self.epochs_done + usize::from(self.steps_done > 0),
            self.plan.epochs,
        )?;
        if self.steps_done > 0 {
            self.losses.save_or_restore(self.sampler.ranks(), checkpointer)?;
        }
        self.loss_history.save_or_restore(checkpointer)?;
        self.stepper.save_or_restore(self.objective, checkpointer)?;
        early_stopping.map_or(Ok(()), |early_stopping| early_stopping.save_or_restore(checkpointer))
    }

    /// Scores the held-out rows, and reads their loss back together with the training loss.
    fn validate(
        &mut self,
        early_stopping: &mut EarlyStopping<'_>,
        epoch: usize,
        rows: usize,
    ) -> Result<()> {
        self.stepper.copy_result(self.stream, self.objective, &early_stopping.candidate)?;
        let (validation, validation_rows) =
            early_stopping.validator.record_losses(self.stream, &early_stopping.candidate)?;
        let slots = self.stream.read(&[validation, self.losses.all()])?.wait()?;
        let (validation, training) = slots.split_at(validation.len);
        self.loss_history.push_epoch(&self.losses, training, rows)?;
        let loss = self.loss_history.mean(validation, validation_rows)?;
        if !loss.is_finite() {
            return Err(self.loss_history.diverged("the validation loss is not finite".into()));
        }
        self.loss_history.history.validation_losses.push(loss);
        early_stopping.update(epoch, loss);
        self.loss_history.history.best_epoch = Some(early_stopping.best_epoch);
        Ok(())
    }

    fn wait_for_loss(&mut self, pending: Option<PendingLoss>) -> Result<()> {
        let Some(PendingLoss { slots, rows }) = pending else { return Ok(()) };
        self.loss_history.push_epoch(&self.losses, &slots.wait()?, rows)
    }

    fn observe(&mut self, observer: Observer<'_>) -> Result<()> {
        let planned_steps = (self.steps_per_epoch as u64).saturating_mul(self.plan.epochs as u64);
        let progress =
            Progress { history: &self.loss_history.history, planned_steps, read_model: None };
        self.is_stopped |= !self.sampler.ranks().all_true(observer(&progress).is_continue())?;
        Ok(())
    }

    /// Fails if the last step diverged. No epoch's loss has seen that step, so this scores one more batch.
    pub fn check_last_step(&mut self) -> Result<()> {
        let batch = self.sampler.batches().next().expect("an epoch has a batch");
        let losses = self.losses.slots(0, batch.len());
        self.losses.clear(self.stream)?;
        self.objective.gradient(self.stream, batch, losses)?;
        self.loss_history.checked_mean(&self.stream.read(&[losses])?.wait()?, batch.len()).map(drop)
    }

    pub fn into_loss_history(self) -> LossHistory {
        self.loss_history
    }
}
