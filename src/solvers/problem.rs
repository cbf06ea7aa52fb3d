//! A convex problem, and how it is solved.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::admm::{Consensus, Inverse};
use super::choice::{Choice, Subject, Task};
use super::kind::Kind;
use super::linear::{self, Job};
use super::rival::{outweighs_steps, rival};
use super::variance_reduced::Finito;
use super::{Solution, Solver, Uploaded};
use crate::bounds::Bounds;
use crate::data::Labeler;
use crate::device::Stream;
use crate::models::Penalty;
use crate::models::linear::{Design, Specification};
use crate::scheduler::Started;
use crate::storage::{Checkpoints, Identity};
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

    /// Refuses a solver that cannot stream its data.
    pub(super) fn check_streams(
        &self,
        specification: &Specification,
        solver: &Solver,
    ) -> Result<()> {
        let why =
            "needs all of the data on the device, which has too little memory; these stream it";
        if solver.kind.streams() { Ok(()) } else { Err(self.refuse(specification, solver, why)) }
    }

    /// Lists the solvers that need only some of the rows at a time.
    fn refuse(&self, specification: &Specification, solver: &Solver, why: &str) -> Error {
        let fits =
            |other: &Solver| other.kind.streams() && self.resolve(specification, other).is_ok();
        let others = Solver::names().flat_map(Solver::named).filter(fits).map(|other| other.name);
        Error::setting(
            "solver",
            format!("{} {why}: {}", solver.name, Vec::from_iter(others).join(", ")),
        )
    }

    fn specification(&self) -> Result<Specification> {
        let specification = Specification {
            data: self.data.clone(),
            loss: self.loss,
            intercept: self.intercept,
            class_weights: self.weights_of_classes()?,
        };
        specification.check().map(|()| specification)
    }

    fn weights_of_classes(&self) -> Result<Vec<f64>> {
        let refuse = |reason: String| Error::setting("class weights", reason);
        let Some(labels) = self.data.class_labels() else {
            let unused = self.class_weights.is_empty() && !self.balanced;
            return unused
                .then(Vec::new)
                .ok_or_else(|| refuse("the data has values, not classes".into()));
        };
        let mut weights = vec![1.0; labels.len()];
        if self.balanced {
            weights = self
                .data
                .class_totals(true)?
                .into_iter()
                .map(|total| total.max(f64::MIN_POSITIVE).recip())
                .collect();
        }
        for (label, weight) in &self.class_weights {
            Bounds::NonNegative.check("class weights", *weight)?;
            let mut given = Labeler::default();
            given.push(label);
            let unknown = || refuse(format!("the data has no class {label:?}"));
            weights[labels.matching(&given.finish().0)[0].ok_or_else(unknown)?] *= weight;
        }
        Ok(weights)
    }

    pub(super) fn resolve(&self, specification: &Specification, solver: &Solver) -> Result<Choice> {
        let widths = [self.data.features(), specification.classes()];
        let task = Task::new(self.loss, &self.penalty, &self.structure, widths.into())?;
        if let Some(start) = &self.start {
            if start.weights.widths() != widths {
                let given = start.weights.widths();
                return Err(Error::Shape(format!(
                    "the starting model has widths {given:?}, and the problem {widths:?}"
                )));
            }
            self.data.check_matches(start.labels.as_deref(), &start.schema)?;
        }
        let choice = task.choose(solver, Subject::Linear)?;
        let is_shared = !self.data.ranks().is_alone();
        if is_shared && solver.importance {
            return Err(Error::setting("importance sampling", "it needs all rows in one process"));
        }
        match (choice.solver.kind, choice.solver.batch) {
            (kind, _) if is_shared && !kind.streams() => {
                let why = "needs all rows in one process; these take several ranks";
                return Err(self.refuse(specification, &choice.solver, why));
            }
            (Kind::Consensus, _) => Consensus::check_size(widths[0])?,
            (Kind::StocAdmm, _) => Inverse::check_size(widths[0])?,
            (kind, Some(batch)) if kind.keeps_points() => {
                let shape = (self.data.rows(), specification.weights());
                Finito::check_size(choice.solver.name, shape, batch)?
            }
            _ => {}
        }
        Ok(choice)
    }

    /// The solver, with its checkpoints. What `auto` takes may depend on the device, so a run that
    /// another device began goes on with the solver that it had there.
    pub(super) fn prepare(
        &self,
        (device, may_stream): (&Device, bool),
        specification: &Specification,
        solver: &Solver,
    ) -> Result<(Choice, Checkpoints)> {
        let choice = self.resolve(specification, solver)?;
        let ranks = self.data.ranks();
        let is_free = solver.kind == Kind::Auto && self.start.is_none() && ranks.is_alone();
        let mut solvers = vec![choice.solver.clone()];
        if let Some(rival) = is_free.then(|| rival(&choice, specification)).flatten() {
            solvers.insert(usize::from(may_stream || !outweighs_steps(&self.data, device)), rival);
        }
        if solver.kind == Kind::Auto && choice.solver.kind == Kind::Lbfgs {
            let Solver { kind, name, .. } = Solver::newton_cg();
            let is_roomy =
                device.has_room(2 * Kind::Lbfgs.keeps().vectors * specification.weights());
            solvers.insert(
                usize::from(ranks.all(is_roomy)?),
                Solver { kind, name, ..choice.solver.clone() },
            );
        }
        let mut opened = solvers.into_iter().map(|solver| {
            self.checkpoints(device, specification, &solver).map(|own| (own, solver))
        });
        let (checkpoints, solver) = match opened.next().expect("a solver") {
            Err(cause) => opened.find_map(Result::ok).ok_or(cause)?,
            Ok(first) => first,
        };
        Ok((Choice { solver, ..choice }, checkpoints))
    }

    fn checkpoints(
        &self,
        device: &Device,
        specification: &Specification,
        solver: &Solver,
    ) -> Result<Checkpoints> {
        solver.checkpoints.open((device, self.data.ranks()), |identity: &mut Identity| {
            identity.add("model", "linear");
            self.data.identify(identity)?;
            identity.add("loss", self.loss).add("intercept", self.intercept);
            let weights = &specification.class_weights;
            if weights.iter().any(|&weight| weight != 1.0) {
                identity.digest("class weights", |digest| _ = digest.list(weights));
            }
            self.penalty.identify("", identity);
            self.structure.identify(identity);
            self.start.iter().for_each(|model| model.weights.identify_as_start(identity));
            solver.identify(identity);
            let own = solver.kind.samplings().first();
            identity.optional("sampling", solver.sampling.filter(|set| Some(set) != own));
            identity.optional("batch", solver.batch).add("seed", solver.seed.unwrap_or(0));
            identity.optional(
                "ranks",
                (solver.kind == Kind::Consensus).then(|| self.data.ranks().count()),
            );
            Ok(())
        })
    }

    fn job<'a>(&'a self, design: &'a Design, choice: &'a Choice) -> Job<'a> {
        Job::new(design, choice, self.start.as_ref().map(|model| &model.weights.layers[0]))
    }

    pub(super) fn run(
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
        self.job(&Design::upload(device, &specification, None)?, &choice).sample()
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
