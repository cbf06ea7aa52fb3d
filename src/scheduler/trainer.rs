//! The settings of a run.

use super::{Observer, Report, Run};
use crate::bounds::{Bounds, at_least_one};
use crate::data::Shards;
use crate::models::Objective;
use crate::{Adam, Device, Recipe, Result};

/// How to train: the rule, the batches and their number.
///
/// [`host::train`](crate::host::train) and the `train` of each wgpu module apply it to a model that
/// brings its own gradient. Each epoch visits every row once, in a new order. A run whose loss stops
/// being finite ends with [`Error::Diverged`](crate::Error::Diverged).
#[derive(Clone, Debug)]
pub struct Trainer {
    pub(crate) recipe: Recipe,
    pub(crate) epochs: usize,
    pub(crate) batch: usize,
    pub(crate) seed: u64,
}

/// Adam at its defaults.
impl Default for Trainer {
    fn default() -> Self {
        Self::new(Adam::default())
    }
}

impl Trainer {
    /// Trains by a rule or a [`Recipe`], for 30 epochs in batches of 64, with seed 0.
    pub fn new(recipe: impl Into<Recipe>) -> Self {
        Self { recipe: recipe.into(), epochs: 30, batch: 64, seed: 0 }
    }

    /// Sets the number of passes over the rows.
    #[must_use]
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the rows in a step. An epoch's last batch may be short.
    #[must_use]
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Sets the seed. The same seed on the same device gives the same bits, and on another device
    /// the same batches.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        at_least_one("epochs", self.epochs as u64)?;
        at_least_one("batch", self.batch as u64)?;
        Bounds::Positive.check("lr", self.recipe.rule.common.lr)?;
        self.recipe.check()
    }

    /// Trains a caller's model.
    pub(crate) fn train_own(
        &self,
        device: &Device,
        shards: &Shards,
        objective: &mut dyn Objective,
        observer: Observer<'_>,
    ) -> Result<Report> {
        self.check()?;
        let (started, mut stream) = (Report::start(device), device.stream());
        let mut run = Run::new(self, device, &mut stream, shards, objective)?;
        run.train(None, observer)?;
        run.probe()?;
        Ok(started.finish(run.into_history()))
    }
}
