//! The loop over epochs.

use std::ops::ControlFlow;

use super::journal::Journal;
use super::{Progress, Selection, Stepper};
use crate::data::{Draw, Order, Shards, generator};
use crate::device::{Readback, Stream};
use crate::models::{Objective, Tally};
use crate::{Device, Recipe, Result};

pub(crate) type Observer<'a> = &'a mut dyn FnMut(&Progress<'_>) -> ControlFlow<()>;

/// The steps to take.
#[derive(Clone, Debug)]
pub(crate) struct Course {
    pub recipe: Recipe,
    pub epochs: usize,
    pub batch: usize,
    pub seed: u64,
}

pub(crate) struct Run<'a> {
    course: &'a Course,
    stream: &'a mut Stream,
    objective: &'a mut dyn Objective,
    stepper: Stepper,
    order: Order,
    tally: Tally,
    journal: Journal,
    planned: u64,
    queued: bool,
    /// Whether the observer has ended the run.
    stopped: bool,
}

impl<'a> Run<'a> {
    pub fn new(
        course: &'a Course,
        device: &Device,
        stream: &'a mut Stream,
        shards: &Shards,
        objective: &'a mut dyn Objective,
    ) -> Result<Self> {
        let steps = shards.rows().div_ceil(course.batch) as u64;
        Ok(Self {
            course,
            stream,
            stepper: Stepper::new(device, &course.recipe, objective)?,
            order: Order::new(device, shards, course.batch)?,
            tally: Tally::new(device, shards.rows(), course.batch)?,
            journal: Journal::new(objective),
            objective,
            planned: steps.saturating_mul(course.epochs as u64),
            queued: device.limits().queued,
            stopped: false,
        })
    }

    /// Runs the epochs. The answer is left in the selection if there is one, else in the objective.
    pub fn train(
        &mut self,
        mut selection: Option<&mut Selection<'_>>,
        observer: Observer<'_>,
    ) -> Result<()> {
        let mut late: Option<(Readback, usize)> = None;
        for epoch in 1..=self.course.epochs {
            let rows = self.epoch(epoch, observer)?;
            if let Some(selection) = selection.as_deref_mut() {
                self.stopped |= !self.validate(selection, epoch, rows)?;
            } else {
                // A GPU's loss is awaited only once the next epoch is under way.
                let sent = (self.stream.read(&[self.tally.all()])?, rows);
                self.receive(if self.queued { late.replace(sent) } else { Some(sent) })?;
            }
            if self.stopped || epoch == self.course.epochs {
                self.receive(late.take())?;
            }
            self.observe(observer);
            if self.stopped {
                break;
            }
        }
        self.receive(late)?;
        self.stepper.adopt_average(self.stream, self.objective)
    }

    /// Takes an epoch's steps. Returns the rows visited.
    fn epoch(&mut self, epoch: usize, observer: Observer<'_>) -> Result<usize> {
        self.order.arrange(self.stream, Some(generator(self.course.seed, Draw::Epoch(epoch))))?;
        self.tally.clear(self.stream)?;
        let (mut steps, mut rows) = (0, 0);
        loop {
            let Self { stream, objective, stepper, order, tally, journal, .. } = self;
            stream.run(|stream| -> Result<()> {
                for batch in order.batches().skip(steps) {
                    stepper.step(stream, *objective, batch, tally.slots(steps, batch.len()))?;
                    (steps, rows) = (steps + 1, rows + batch.len());
                    journal.history.steps += 1;
                    if stream.is_full() {
                        break;
                    }
                }
                Ok(())
            })?;
            if steps == order.batches().len() {
                return Ok(rows);
            }
            stream.submit()?;
            self.observe(observer);
            if self.stopped {
                return Ok(rows);
            }
        }
    }

    /// Reads the training and validation losses together. Returns whether to go on.
    fn validate(
        &mut self,
        selection: &mut Selection<'_>,
        epoch: usize,
        rows: usize,
    ) -> Result<bool> {
        self.stepper.copy_answer(self.stream, self.objective, &selection.candidate)?;
        let (held, held_rows) = selection.validator.score(self.stream, &selection.candidate)?;
        let slots = self.stream.read(&[held, self.tally.all()])?.wait()?;
        let (held, trained) = slots.split_at(held.len);
        self.journal.enter(&self.tally, trained, rows)?;
        let loss = self.journal.mean(held, held_rows);
        if !loss.is_finite() {
            return Err(self.journal.diverged("the validation loss is not finite".into()));
        }
        let (best, go_on) = selection.judge(epoch, loss);
        self.journal.history.validation_losses.push(loss);
        self.journal.history.best_epoch = Some(best);
        Ok(go_on)
    }

    fn receive(&mut self, sent: Option<(Readback, usize)>) -> Result<()> {
        sent.map_or(Ok(()), |(slots, rows)| self.journal.enter(&self.tally, &slots.wait()?, rows))
    }

    fn observe(&mut self, observer: Observer<'_>) {
        let progress = Progress { history: &self.journal.history, planned: self.planned };
        self.stopped |= observer(&progress).is_break();
    }

    /// Scores one more batch, since no epoch's loss has seen the last step.
    pub fn probe(&mut self) -> Result<()> {
        let batch = self.order.batches().next().expect("an epoch has a batch");
        let losses = self.tally.slots(0, batch.len());
        self.tally.clear(self.stream)?;
        self.objective.gradient(self.stream, batch, losses)?;
        self.journal.checked(&self.stream.read(&[losses])?.wait()?, batch.len()).map(drop)
    }

    pub fn into_journal(self) -> Journal {
        self.journal
    }
}
