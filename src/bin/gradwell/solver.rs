//! The flags that set up a [`Solver`].

use anyhow::Result;
use gradwell::{Acceleration, Dataset, Sampling, Snapshot, Solver};

use crate::recipe;

/// One solver, with its settings.
#[derive(clap::Args)]
#[group(id = "named")]
pub struct Named {
    /// The method, or an update rule
    #[arg(
        long,
        value_name = "NAME",
        default_value = "auto",
        ignore_case = true,
        help_heading = "Solver"
    )]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(Solver::names()))]
    pub solver: String,
    #[command(flatten)]
    settings: Flags,
}

impl Named {
    pub fn build(&self, data: &Dataset) -> Result<Solver> {
        self.settings.apply(Solver::named(&self.solver)?, data)
    }
}

#[derive(clap::Args)]
#[group(id = "settings")]
#[command(next_help_heading = "Solver")]
pub struct Flags {
    /// The relative duality gap to stop at [default: 1e-6; 1e-5 for L1 or groups with no L2; 1e-4
    /// for the hinge and quantile losses, graphs, total variation and overlapping groups]
    #[arg(long, value_name = "X")]
    pub tol: Option<f64>,
    /// The most passes over the data [default: 10000; 100 for the forms of sgd, the rules and the
    /// online ADMMs; 200 in `compare`]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Rows in a stochastic step [default: from the data]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// The size of a stochastic step [default: from the data, or the rule's own]
    #[arg(long, value_name = "X")]
    lr: Option<f64>,
    /// The seed of the batches, and of a path's folds
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How they are drawn: without-replacement, with-replacement or cyclic [default: the solver's own]
    #[arg(long, value_name = "NAME")]
    sampling: Option<Sampling>,
    /// catalyst, around svrg, saga, sdca, dual-free-sdca or miso; or nonlinear, around svrg
    #[arg(long, value_name = "NAME")]
    acceleration: Option<Acceleration>,
    /// Whether to scale each column's step by its size [default: from the data]
    #[arg(long, value_name = "true|false")]
    precondition: Option<bool>,
    /// The ADMMs and multiplier: the rho to start from [default: from the data]
    #[arg(long, value_name = "X")]
    rho: Option<f64>,
    /// sag: search for the step on each batch
    #[arg(long)]
    line_search: bool,
    /// svrg: start each stage at the last, mean or random iterate
    #[arg(long, value_name = "NAME", default_value = "last")]
    snapshot: Snapshot,
    /// svrg: begin with an epoch of SGD
    #[arg(long)]
    sgd_start: bool,
    /// svrg: draw larger rows more often
    #[arg(long)]
    importance: bool,
    /// sgd and the rules: constant, cosine[:FLOOR], step[:EPOCHS[:FACTOR]], exponential[:FACTOR],
    /// power[:ALPHA] or inverse-time[:GAMMA]
    #[arg(long, value_name = "NAME")]
    schedule: Option<String>,
    /// sgd and the rules: uniform, tail or exponential[:DECAY] [default for sgd with no --schedule:
    /// a mean that weighs step t by t³]
    #[arg(long, value_name = "NAME")]
    average: Option<String>,
}

impl Flags {
    pub fn apply(&self, solver: Solver, data: &Dataset) -> Result<Solver> {
        let mut solver =
            solver.seed(self.seed).line_search(self.line_search).snapshot(self.snapshot);
        solver = solver.sgd_start(self.sgd_start).importance(self.importance);
        solver = self.tol.into_iter().fold(solver, Solver::tolerance);
        solver = self.epochs.into_iter().fold(solver, Solver::epochs);
        solver = self.batch.into_iter().fold(solver, Solver::batch);
        solver = self.lr.into_iter().fold(solver, Solver::lr);
        solver = self.sampling.into_iter().fold(solver, Solver::sampling);
        solver = self.acceleration.into_iter().fold(solver, Solver::acceleration);
        solver = self.rho.into_iter().fold(solver, Solver::rho);
        solver = self.precondition.into_iter().fold(solver, Solver::precondition);
        let steps_per_epoch = solver.steps_per_epoch(data)?;
        let steps = steps_per_epoch.saturating_mul(solver.planned_epochs() as u64);
        if let Some(schedule) = &self.schedule {
            solver = solver.schedule(recipe::parse_schedule(schedule, steps, steps_per_epoch)?);
        }
        if let Some(average) = &self.average {
            solver = solver.average(recipe::parse_average(average, steps)?);
        }
        Ok(solver)
    }
}
