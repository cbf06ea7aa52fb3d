//! A convex problem, and how it is solved.

mod path;
mod plan;
mod prepare;
mod separation;
mod uploaded;

use std::ops::ControlFlow;
use std::sync::Arc;

pub use path::{PathPenalty, PathPoint, PathSettings, RegularizationPath};
pub use uploaded::Uploaded;

use super::auto::AUTO;
use super::choice::Choice;
use super::job::{self, Job};
use super::{Solution, Solver};
use crate::device::Stream;
use crate::driver::RunStart;
use crate::linear::{DesignMatrix, ProblemData};
use crate::model::Training;
use crate::objective::Certificate;
use crate::penalty::Penalty;
use crate::storage::{Checkpoints, RunIdentity};
use crate::{Dataset, Device, Error, Loss, Model, Report, Result, Round, Structure, Weights};

/// A linear model to fit: the minimum, over weights w and an intercept b, of
///
/// ```text
/// weighted mean of loss(row·w + b)  +  (l2/2)‖w‖²  +  l1‖w‖₁  +  structure(w)
/// ```
///
/// on the features as given, unless they are [standardised](Self::standardize). The intercept is not penalised.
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
    /// With none, the number of classes decides.
    loss: Option<Loss>,
    /// The name and the value of each parameter of the loss that has been set.
    loss_parameters: Vec<(&'static str, f64)>,
    /// The feature whose weight is fixed at 1.
    offset: Option<usize>,
    intercept: bool,
    standardize: bool,
    class_weights: Vec<(String, f64)>,
    balanced: bool,
    /// With none, the data decides.
    l2: Option<f64>,
    /// Its `l2` is not used.
    penalty: Penalty,
    structure: Structure,
    start: Option<Model>,
}

impl Problem {
    /// A problem with an intercept, and with the [default ridge](Self::l2).
    ///
    /// A class whose rows all have a weight of 0 is no part of it, nor of its model.
    pub fn new(data: &Dataset, loss: Loss) -> Self {
        Self { loss: Some(loss), ..Self::classifier(data) }
    }

    /// [`new`](Self::new) with the logistic loss if two classes have any weight, and otherwise the softmax.
    pub fn classifier(data: &Dataset) -> Self {
        Self {
            data: data.clone(),
            loss: None,
            loss_parameters: Vec::new(),
            offset: None,
            intercept: true,
            standardize: false,
            class_weights: Vec::new(),
            balanced: false,
            l2: None,
            penalty: Penalty::new(0.0, 0.0),
            structure: Structure::default(),
            start: None,
        }
    }

    /// Sets the L2 penalty. Beside an L1 penalty or a structure that penalises, the default is 0. Otherwise it is 1/rows,
    /// where a row of weight k counts k times.
    #[must_use]
    pub fn l2(self, l2: f64) -> Self {
        Self { l2: Some(l2), ..self }
    }

    /// Sets the L1 penalty, which alone gives the lasso. The default is 0.
    #[must_use]
    pub fn l1(mut self, l1: f64) -> Self {
        self.penalty.l1 = l1;
        self
    }

    /// Multiplies each feature's L1 and L2 penalties by its own factor. A factor of 0 leaves a feature unpenalised, but
    /// for any group that holds it. The factors are not rescaled. The loss must be smooth.
    #[must_use]
    pub fn penalty_factors(mut self, factors: impl IntoIterator<Item = f64>) -> Self {
        let factors = Vec::from_iter(factors);
        let are_ones = factors.len() == self.data.features() && factors.iter().all(|&f| f == 1.0);
        self.penalty.factors = if are_ones { Arc::default() } else { factors.into() };
        self
    }

    /// Sets the quantile that [`Loss::Quantile`] fits. The default is 0.5, the median.
    #[must_use]
    pub fn quantile(mut self, quantile: f64) -> Self {
        self.loss_parameters.push(("quantile", quantile));
        self
    }

    /// Sets the error δ past which [`Loss::Huber`] is straight, in the targets' units. The default is 1.
    #[must_use]
    pub fn huber_delta(mut self, delta: f64) -> Self {
        self.loss_parameters.push(("delta", delta));
        self
    }

    /// Fixes the weight of a feature, counted from 0, at 1, so that it is added to a regression's score as it stands. Under a
    /// log link it holds the logarithm of each row's exposure. It is not penalised, and the data is copied.
    #[must_use]
    pub fn offset(self, feature: usize) -> Self {
        Self { offset: Some(feature), ..self }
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

    /// Whether to divide each feature by its deviation over the weighted rows, so that penalties and bounds treat all
    /// alike. They and the objective then act on the weights of those features. The model still takes raw ones. The data
    /// is copied.
    #[must_use]
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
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
    /// dual, take only the intercept unless they are within Catalyst. Under the model's own loss, its quantile or δ and its
    /// offset are the defaults.
    #[must_use]
    pub fn start_from(self, model: &Model) -> Self {
        let offset =
            self.offset.or(model.training.offset.filter(|_| self.loss == Some(model.loss)));
        Self { start: Some(model.clone()), offset, ..self }
    }

    /// Fails as [`solve`](Self::solve) would for its settings, before any work.
    pub fn check(&self, solver: &Solver) -> Result<()> {
        self.resolve(&self.prepare_data(&solver.checkpoints)?, solver).map(drop)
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
        let solver = solver.into();
        let prepared = self.prepare_data(&solver.checkpoints)?;
        prepared.compression.log_warnings(&self.data);
        let ranks = self.data.ranks();
        ranks.run_on_device(device, |device, begun| {
            let started = Report::start(device, ranks);
            let (choice, checkpoints) =
                self.plan(device, &prepared, &solver, device.may_need_streaming())?;
            if device.has_run_out() {
                self.check_streams(&prepared, &choice.solver)?;
            }
            let design = upload_for(device, &prepared, &choice.solver)?;
            self.run(&design, &prepared, &choice, checkpoints, started, &mut |round| {
                begun.set(true);
                observer(round)
            })
        })
    }

    /// Puts the data on a device, for several solves. If it does not fit, each solve streams it: see
    /// [`Device::with_memory_budget`].
    pub fn upload(&self, device: &Device) -> Result<Uploaded> {
        let prepared = self.prepare_data(&Default::default())?;
        prepared.compression.log_warnings(&self.data);
        let design = self.data.ranks().run_on_device(device, |device, _| {
            DesignMatrix::upload(device, &prepared, Some(AUTO.memory_needs))
        })?;
        Ok(Uploaded { design: Arc::new(design), prepared, problem: self.clone() })
    }

    fn run(
        &self,
        design: &DesignMatrix,
        prepared: &ProblemData,
        choice: &Choice,
        mut checkpoints: Checkpoints,
        started: RunStart<'_>,
        observer: &mut dyn FnMut(&Round) -> ControlFlow<()>,
    ) -> Result<Solution> {
        let start = self.start_weights(prepared);
        let job = Job::new(design, choice, start.as_ref());
        checkpoints.row_partition = design.partition.clone();
        let mut round_observer = |rounds: &[Round]| observer(&rounds[rounds.len() - 1]);
        let mut outcome = job.run(&mut checkpoints, &started, &mut round_observer)?;
        let y = outcome.best.split.as_ref().map(|split| &split.y[..]);
        let split =
            y.and_then(|y| self.structure.constraint_y(&design.to_weights(&outcome.best.point), y));
        let weights = self.model_weights(design, prepared, &outcome.best.point)?;
        let separable = separation::is_separable(design, prepared, choice, &outcome, &started)?;
        if separable {
            outcome.converged &= !design.loss.gives_probabilities();
            separation::warn(outcome.converged, &choice.penalty);
        }
        let epochs = outcome.rounds.last().map(Round::epochs);
        let training =
            self.training_record(prepared, choice, &outcome.best, outcome.converged, epochs);
        let model = linear_model(prepared, weights, training);
        Ok(Solution::new(&job, model, split, outcome, separable, started))
    }

    /// Turns a solver's point into the weights of a model, which takes the features as the caller has them.
    fn model_weights(
        &self,
        design: &DesignMatrix,
        prepared: &ProblemData,
        point: &[f32],
    ) -> Result<Weights> {
        let mut weights = design.to_weights(point);
        if let Some(units) = &prepared.standardization {
            weights = units.raw_weights(&weights);
        }
        if !weights.is_finite() {
            return Err(Error::Data(
                "the intercept is too large for an f32: check the data's scale".into(),
            ));
        }
        self.offset.iter().for_each(|&feature| weights.layers[0].weight[(0, feature)] = 1.0);
        weights.compression = prepared.compression.clone();
        Ok(weights)
    }

    /// The starting weights, for the features as the solver sees them.
    fn start_weights(&self, prepared: &ProblemData) -> Option<Weights> {
        self.start_for(prepared).map(|model| match &prepared.standardization {
            Some(units) => units.standardized_weights(&model.weights),
            None => model.into_owned().weights,
        })
    }

    /// What a saved model says of how it was trained.
    fn training_record(
        &self,
        prepared: &ProblemData,
        choice: &Choice,
        best: &Certificate,
        converged: bool,
        epochs: Option<usize>,
    ) -> Training {
        let mut facts = RunIdentity::default();
        facts.add("rows", prepared.data.rows()).add("solver", choice.solver.name());
        facts.add("intercept", self.intercept).add("standardizing", self.standardize);
        prepared.loss.identify_parameter(&mut facts);
        facts.add_optional(
            "offset",
            self.offset.map(|at| self.data.feature_names().swap_remove(at)),
        );
        self.penalty_for(prepared).identify("", &mut facts);
        self.structure.identify(&mut facts);
        facts
            .add_optional("compressed", prepared.compression.describe(&self.data))
            .add_flag("balanced classes", self.balanced)
            .add_optional("epochs run", epochs)
            .add("objective", best.objective)
            .add_optional("gap", best.is_gap.then_some(best.optimality))
            .add("converged", converged);
        let deviations =
            prepared.standardization.as_ref().map_or(Vec::new(), |units| units.deviations.clone());
        Training {
            facts,
            deviations,
            loss_parameter: prepared.loss.spec().parameter.map(|_| prepared.loss.parameter),
            offset: self.offset,
        }
    }

    /// See [`Job::point_after_two_rounds`].
    pub(crate) fn point_after_two_rounds(
        &self,
        device: &Device,
        solver: &Solver,
    ) -> Result<Vec<f32>> {
        let prepared = self.prepare_data(&solver.checkpoints)?;
        let choice = self.resolve(&prepared, solver)?;

        let design = upload_for(device, &prepared, &choice.solver)?;
        Job::new(&design, &choice, None).point_after_two_rounds()
    }

    /// See [`Job::with_round_recorder`].
    pub(crate) fn with_round_recorder<T>(
        &self,
        device: &Device,
        solver: &Solver,
        body: impl FnOnce(&mut Stream, job::RoundRecorder<'_>) -> T,
    ) -> Result<T> {
        let prepared = self.prepare_data(&solver.checkpoints)?;
        let choice = self.resolve(&prepared, solver)?;
        Job::new(&DesignMatrix::upload(device, &prepared, None)?, &choice, None)
            .with_round_recorder(body)
    }
}

fn upload_for(device: &Device, prepared: &ProblemData, solver: &Solver) -> Result<DesignMatrix> {
    DesignMatrix::upload(device, prepared, solver.spec.streams.then_some(solver.spec.memory_needs))
}

fn linear_model(prepared: &ProblemData, weights: Weights, training: Training) -> Model {
    Model {
        weights,
        activations: Vec::new(),
        output_activation: None,
        input_layer: None,
        linear: true,
        loss: prepared.loss.kind,
        labels: prepared.data.class_labels().cloned(),
        schema: prepared.data.schema.clone(),
        training: Arc::new(training),
    }
}
