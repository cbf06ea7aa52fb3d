//! The settings of a run.

use std::path::PathBuf;

use super::admm::{Balanced, Linearized, coupling_mut};
use super::batch::{Fista, Lbfgs};
use super::choice::{Choice, Task};
use super::solver::Kind;
use super::variance_reduced::Svrg;
use crate::bounds::{Bounds, at_least_one};
use crate::data::Shards;
use crate::device::Stream;
use crate::models::{Flat, Objective, Penalty};
use crate::scheduler::{Course, Journal, Method, Observer, Plan, Run, Started};
use crate::storage::{CheckpointPaths, Checkpoints, Identity};
use crate::{
    Adam, Device, Error, Loss, Progress, Recipe, Report, Result, Round, Snapshot, Solver, Structure,
};

/// SVRG's first step on a model whose smoothness is not known.
const SVRG_STEP: f64 = 0.25;

/// How to train: the rule, the batches and their number.
///
/// [`host::train`](crate::host::train) and the `train` of each wgpu module apply it to a model that
/// brings its own gradient. Each epoch visits every row once, in a new order. A run whose loss stops
/// being finite ends with [`Error::Diverged`](crate::Error::Diverged).
#[derive(Clone, Debug)]
pub struct Trainer {
    pub(crate) course: Course,
    pub(super) solver: Option<Solver>,
    penalty: Penalty,
    structure: Structure,
    checkpoints: CheckpointPaths,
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
        let course = Course { recipe: recipe.into(), epochs: 30, batch: 64, seed: 0 };
        Self {
            course,
            solver: None,
            penalty: Penalty::new(0.0, 0.0),
            structure: Structure::default(),
            checkpoints: CheckpointPaths::default(),
        }
    }

    /// Sets the number of passes over the rows.
    #[must_use]
    pub fn epochs(self, epochs: usize) -> Self {
        Self { course: Course { epochs, ..self.course }, ..self }
    }

    /// Sets the rows in a step. An epoch's last batch may be short.
    #[must_use]
    pub fn batch(self, batch: usize) -> Self {
        Self { course: Course { batch, ..self.course }, ..self }
    }

    /// Sets the seed. The same seed on the same device gives the same bits, and on another device
    /// the same batches.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { course: Course { seed, ..self.course }, ..self }
    }

    /// Trains by SVRG, L-BFGS, FISTA, gradient descent, SVRG-ADMM or linearised ADMM, and not by the
    /// rule. The gradient must be the same whenever it is asked for the same rows at the same point, so
    /// no dropout.
    ///
    /// The run ends at the cap on epochs, which L-BFGS may pass by a line search, or when the gradient
    /// has shrunk by the solver's tolerance. It keeps its best point. Epochs, batch size, seed and
    /// checkpoints are the trainer's unless the solver sets them.
    #[must_use]
    pub fn solver(self, solver: Solver) -> Self {
        Self { solver: Some(solver), ..self }
    }

    /// Adds (l2/2)‖x‖² + l1‖x‖₁, over all parameters, to what a [`solver`](Self::solver) minimises.
    #[must_use]
    pub fn penalty(self, l2: f64, l1: f64) -> Self {
        Self { penalty: Penalty::new(l2, l1), ..self }
    }

    /// Adds a structure to what a [`solver`](Self::solver) minimises. Its features are the values of
    /// all parameters, end to end. Only the two ADMMs take more than groups that do not overlap.
    #[must_use]
    pub fn structure(self, structure: impl Into<Structure>) -> Self {
        Self { structure: structure.into(), ..self }
    }

    /// Saves the run's whole state to this file after every epoch or round, and where an observer ends
    /// the run. The file is replaced only by a whole one.
    #[must_use]
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.checkpoints.write = Some(path.into());
        self
    }

    /// Carries on from a [`checkpoint`](Self::checkpoint), of any backend, whatever the parameters
    /// hold now. On the device that wrote it, the result has the bits of an unbroken run.
    ///
    /// The settings must be those of that run, but for the epochs and a solver's tolerance. Of a model
    /// with its own gradient only the sizes can be compared, and any other state is its own to keep.
    #[must_use]
    pub fn resume(mut self, path: impl Into<PathBuf>) -> Self {
        self.checkpoints.resume = Some(path.into());
        self
    }

    pub(crate) fn checkpoint_paths(&self) -> CheckpointPaths {
        let of_solver = self.solver.as_ref().map(|solver| solver.checkpoints.clone());
        of_solver.unwrap_or_default().or(&self.checkpoints)
    }

    /// `identify` describes the model and its data.
    pub(super) fn checkpoints(
        &self,
        device: &Device,
        identify: impl FnOnce(&mut Identity),
    ) -> Result<Checkpoints> {
        self.checkpoint_paths().open(device, |identity| {
            identify(identity);
            match &self.solver {
                Some(solver) => solver.identify(identity),
                None => self.course.recipe.identify(identity),
            }
            self.penalty.identify("", identity);
            self.structure.identify(identity);
            identity.add("batch", self.batch_size()).add("seed", self.batch_seed());
        })
    }

    fn batch_seed(&self) -> u64 {
        self.solver.as_ref().and_then(|solver| solver.seed).unwrap_or(self.course.seed)
    }

    /// The rows in a batch.
    pub(crate) fn batch_size(&self) -> usize {
        self.solver.as_ref().and_then(|solver| solver.batch).unwrap_or(self.course.batch)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Course { recipe, epochs, .. } = &self.course;
        at_least_one("epochs", *epochs as u64)?;
        at_least_one("batch", self.batch_size() as u64)?;
        Bounds::Positive.check("lr", recipe.rule.common.lr)?;
        self.penalty.check()?;
        match &self.solver {
            Some(solver) if solver.importance => {
                Err(Error::setting("importance sampling", "it is for linear models"))
            }
            // A structure can be checked only against the parameters.
            Some(_) if !self.structure.is_empty() => Ok(()),
            Some(solver) => self.resolve(solver, 0).map(drop),
            None if self.penalty.l2 + self.penalty.l1 > 0.0 || !self.structure.is_empty() => {
                Err(Error::setting("penalty", "it needs a solver; a rule has weight decay"))
            }
            None => recipe.check(),
        }
    }

    fn resolve(&self, solver: &Solver, parameters: usize) -> Result<Choice> {
        use Kind::*;
        let offered = |kind| {
            matches!(
                kind,
                Auto | Svrg | Lbfgs | Fista | GradientDescent | SvrgAdmm | LinearizedAdmm
            )
        };
        Task::new(Loss::Square, &self.penalty, &self.structure, (parameters, 1))?
            .choose(solver, offered)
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
        let checkpoints = &mut self.checkpoints(device, |identity| {
            let lens: Vec<_> = objective.operands().iter().map(|given| given.len()).collect();
            identity.add("model", "the caller's own").add("rows", shards.rows());
            identity.add("parameters", lens.iter().sum::<usize>());
            identity.digest("lengths of the parameters", |digest| _ = digest.indices(&lens));
        })?;
        let journal = match &self.solver {
            Some(solver) => {
                let setting = (device, &mut stream, &started);
                self.solve(solver, setting, (shards, objective), checkpoints, observer)?
            }
            None => {
                let mut run = Run::new(&self.course, device, &mut stream, shards, objective)?;
                run.train(None, checkpoints, observer)?;
                run.probe()?;
                run.into_journal()
            }
        };
        Ok(started.finish(journal.history))
    }

    /// Runs a solver, and leaves its best point in the objective.
    pub(super) fn solve(
        &self,
        solver: &Solver,
        (device, stream, started): (&Device, &mut Stream, &Started<'_>),
        (shards, objective): (&Shards, &mut dyn Objective),
        checkpoints: &mut Checkpoints,
        observer: Observer<'_>,
    ) -> Result<Journal> {
        let Choice { solver, penalty, terms, structured } =
            self.resolve(solver, Flat::parameters(objective))?;
        let mut journal = Journal::new(objective);
        solver.warn_of_unused_step();
        let (batch, seed) = (self.batch_size(), self.batch_seed());
        let (mut flat, x) = Flat::new(
            device,
            stream,
            objective,
            (&penalty, terms.as_ref()),
            (shards, batch, seed),
        )?;
        let mut method: Box<dyn Method<Flat<'_>>> = match solver.kind {
            Kind::Svrg => Box::new(Svrg::new(
                &flat,
                x,
                solver.step.unwrap_or(SVRG_STEP),
                solver.snapshot,
                solver.sgd_start,
                seed,
            )?),
            Kind::SvrgAdmm | Kind::LinearizedAdmm => {
                let curvature = flat.curvature(stream, &x)?;
                coupling_mut(&mut flat).calibrate(curvature, solver.rho);
                let eta = solver.step.unwrap_or(SVRG_STEP.min(curvature.recip()));
                Box::new(Balanced::linearized(match solver.kind {
                    Kind::SvrgAdmm => {
                        Box::new(Svrg::new(&flat, x, eta, Snapshot::Last, false, seed)?)
                    }
                    _ => Box::new(Linearized::new(&flat, x, curvature, None)?),
                }))
            }
            Kind::Lbfgs => Box::new(Lbfgs::new(&mut flat, stream, x)?),
            kind => Box::new(Fista::new(&mut flat, stream, x, kind == Kind::Fista)?),
        };
        let cap = solver.epochs.unwrap_or(self.course.epochs);
        if cap < method.cost() {
            return Err(Error::setting(
                "epochs",
                format!("a round of {} takes {}", solver.name(), method.cost()),
            ));
        }
        let each =
            if solver.takes_full_gradients() { 1 } else { shards.rows().div_ceil(batch) as u64 };
        let planned = each.saturating_mul((cap / method.cost()) as u64);
        let mut watcher = |rounds: &[Round]| {
            journal.history.follow(rounds);
            observer(&Progress { history: &journal.history, planned })
        };
        let tolerance = solver.tolerance.unwrap_or(if structured { 1e-4 } else { 1e-6 });
        let plan = Plan { tolerance, cap, guard: solver.guard() };
        let outcome =
            plan.run((&mut flat, &mut *method), (stream, checkpoints), started, &mut watcher)?;
        drop(method);
        journal.history.residuals = outcome.best.residuals;
        journal.history.resumed_from = outcome.resumed_from;
        flat.finish(stream, &outcome.best.point).map(|()| journal)
    }
}
