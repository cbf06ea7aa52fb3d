//! A convex problem, and how it is solved.

mod plan;
mod uploaded;

use std::ops::ControlFlow;
use std::sync::Arc;

pub use uploaded::Uploaded;

use super::choice::Choice;
use super::kind::Kind;
use super::linear::{self, Job};
use super::{Solution, Solver};
use crate::device::Stream;
use crate::models::Penalty;
use crate::models::linear::Design;
use crate::scheduler::Started;
use crate::storage::Checkpoints;
use crate::{Dataset, Device, Error, Loss, Model, Report, Result, Round, Structure};

/// A linear model to fit: the minimum, over weights w and an intercept b, of
///
/// ```text
/// weighted mean of loss(row·w + b)  +  (l2/2)‖w‖²  +  l1‖w‖₁  +  structure(w)
/// ```
///
/// on the features as given. The intercept is not penalised.
///
/// ```
/// use gradwell::ndarray::array;
/// use gradwell::{Dataset, Device, Loss, Problem, Solver};
///
/// let x = array![[0.0, 1.0], [1.0, 3.0], [2.0, 0.0], [3.0, 1.0]];
/// let data = Dataset::classes(x.view(), ["no", "no", "yes", "yes"])?;
/// let device = Device::auto()?;
/// let solution = Problem::new(&data, Loss::Logistic).l2(0.1).solve(&device, Solver::auto())?;
/// assert!(solution.converged() && solution.gap().unwrap() <= 1e-6);
/// assert_eq!(solution.model().accuracy(&device, &data)?, 1.0);
/// # Ok::<(), gradwell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Problem {
    data: Dataset,
    loss: Loss,
    intercept: bool,
    class_weights: Vec<(String, f64)>,
    balanced: bool,
    penalty: Penalty,
    structure: Structure,
    start: Option<Model>,
}

impl Problem {
    /// A problem with an intercept, and an L2 penalty of 1/rows.
    pub fn new(data: &Dataset, loss: Loss) -> Self {
        let penalty = Penalty::new(1.0 / data.rows() as f64, 0.0);
        Self {
            data: data.clone(),
            loss,
            intercept: true,
            class_weights: Vec::new(),
            balanced: false,
            penalty,
            structure: Structure::default(),
            start: None,
        }
    }

    /// Sets the L2 penalty.
    #[must_use]
    pub fn l2(mut self, l2: f64) -> Self {
        self.penalty.l2 = l2;
        self
    }

    /// Sets the L1 penalty. The default is 0.
    #[must_use]
    pub fn l1(mut self, l1: f64) -> Self {
        self.penalty.l1 = l1;
        self
    }

    /// Adds a penalty on differences or groups of weights, or a [`Constraint`](crate::Constraint), in
    /// place of any that was set before.
    #[must_use]
    pub fn structure(self, structure: impl Into<Structure>) -> Self {
        Self { structure: structure.into(), ..self }
    }

    /// Keeps every weight from `low` to `high`. Either may be infinite. It excludes a structure.
    #[must_use]
    pub fn bounds(mut self, low: f64, high: f64) -> Self {
        (self.penalty.low, self.penalty.high) = (low, high);
        self
    }

    /// Whether the model has an intercept.
    #[must_use]
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Multiplies the weights of the rows that have this label. Repeat it for several.
    #[must_use]
    pub fn class_weight(mut self, label: impl ToString, weight: f64) -> Self {
        self.class_weights.push((label.to_string(), weight));
        self
    }

    /// Whether to weigh each row by the inverse of its class's total weight.
    #[must_use]
    pub fn balanced(self, balanced: bool) -> Self {
        Self { balanced, ..self }
    }

    /// Starts from a linear model of the same features and classes. SDCA and MISO, whose state is the
    /// dual, take only the intercept unless they are within Catalyst.
    #[must_use]
    pub fn start_from(self, model: &Model) -> Self {
        Self { start: Some(model.clone()), ..self }
    }

    /// Fails as [`solve`](Self::solve) would for its settings, before any work.
    pub fn check(&self, solver: &Solver) -> Result<()> {
        self.resolve(&self.specification()?, solver).map(drop)
    }

    /// Finds the minimum. A run that does not converge is no error: see [`Solution::converged`].
    pub fn solve(&self, device: &Device, solver: impl Into<Solver>) -> Result<Solution> {
        self.solve_with(device, solver, |_| ControlFlow::Continue(()))
    }

    /// [`solve`](Self::solve), with an observer that sees the start and each round, and may end the run.
    pub fn solve_with(
        &self,
        device: &Device,
        solver: impl Into<Solver>,
        mut observer: impl FnMut(&Round) -> ControlFlow<()>,
    ) -> Result<Solution> {
        let (specification, solver) = (self.specification()?, solver.into());
        let ranks = self.data.ranks();
        ranks.run(device, |device, begun| {
            let started = Report::start(device, ranks);
            let (choice, checkpoints) =
                self.prepare((device, device.is_tight()), &specification, &solver)?;
            let kind = choice.solver.kind;
            if device.has_run_out() {
                self.check_streams(&specification, &choice.solver)?;
            }
            let design =
                Design::upload(device, &specification, kind.streams().then(|| kind.keeps()))?;
            self.run(&design, &choice, checkpoints, started, &mut |round| {
                begun.set(true);
                observer(round)
            })
        })
    }

    /// Puts the data on a device, for several solves. If it does not fit, each solve streams it: see
    /// [`Device::with_memory_budget`].
    pub fn upload(&self, device: &Device) -> Result<Uploaded> {
        let (specification, keeps) = (self.specification()?, Some(Kind::Auto.keeps()));
        let design = self
            .data
            .ranks()
            .run(device, |device, _| Design::upload(device, &specification, keeps))?;
        Ok(Uploaded { design: Arc::new(design), specification, problem: self.clone() })
    }

    fn job<'a>(&'a self, design: &'a Design, choice: &'a Choice) -> Job<'a> {
        Job::new(design, choice, self.start.as_ref().map(|model| &model.weights.layers[0]))
    }

    fn run(
        &self,
        design: &Design,
        choice: &Choice,
        mut checkpoints: Checkpoints,
        started: Started<'_>,
        observer: &mut dyn FnMut(&Round) -> ControlFlow<()>,
    ) -> Result<Solution> {
        let job = self.job(design, choice);
        checkpoints.rows = design.share.clone();
        let mut watcher = |rounds: &[Round]| observer(&rounds[rounds.len() - 1]);
        let outcome = job.run(&mut checkpoints, &started, &mut watcher)?;
        let model = design.model(&outcome.best.point);
        if !model.weights.is_finite() {
            return Err(Error::Data(
                "the intercept is too large for an f32: check the data's scale".into(),
            ));
        }
        let split = self.structure.split(&model, outcome.best.split.as_ref());
        Ok(Solution::new((model, split), choice.solver.name(), job.plan(), outcome, started))
    }

    /// See [`Job::sample`].
    pub(crate) fn sample(&self, device: &Device, solver: &Solver) -> Result<Vec<f32>> {
        let specification = self.specification()?;
        let choice = self.resolve(&specification, solver)?;
        let kind = choice.solver.kind;
        let design = Design::upload(device, &specification, kind.streams().then(|| kind.keeps()))?;
        self.job(&design, &choice).sample()
    }

    /// See [`Job::lend_rounds`].
    pub(crate) fn lend_rounds<T>(
        &self,
        device: &Device,
        solver: &Solver,
        take: impl FnOnce(&mut Stream, linear::Round<'_>) -> T,
    ) -> Result<T> {
        let specification = self.specification()?;
        let choice = self.resolve(&specification, solver)?;
        self.job(&Design::upload(device, &specification, None)?, &choice).lend_rounds(take)
    }
}
