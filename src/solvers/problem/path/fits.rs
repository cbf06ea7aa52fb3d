//! Fitting one set of rows at each penalty of a path.

use std::cell::Cell;
use std::ops::ControlFlow;

use super::PathPenalty;
use crate::driver::{RunStart, SolverOutcome};
use crate::linear::{DesignMatrix, ProblemData};
use crate::objective::{Certificate, WorkDone};
use crate::penalty::Penalty;
use crate::solvers::auto::AUTO;
use crate::solvers::choice::Choice;
use crate::solvers::job::Job;
use crate::solvers::problem::separation;
use crate::solvers::working_set::{PathSolver, WORKING_SET};
use crate::storage::{CheckpointPaths, Checkpoints};
use crate::{Device, Error, Problem, Result, Solver, Structure, Weights};

/// An L1 penalty that no gradient reaches.
const OVERWHELMING_L1: f64 = 1e30;
/// The tolerance of the model with no features, under a smooth loss and under a corner. Its gradient sets the first penalty.
const NULL_TOLERANCE: f64 = 1e-9;
const CORNER_NULL_TOLERANCE: f64 = 2e-5;
/// The first penalty is raised by this fraction, so that rounding lets no weight in.
const FIRST_PENALTY_MARGIN: f64 = 2e-6;
/// The most fits that are spent on lowering it, under a loss with a corner.
const FIRST_L1_TRIALS: usize = 9;
/// A path over l2 starts at this many times the trace of the loss's Hessian.
const FIRST_RIDGE_IN_TRACES: f64 = 10.0;

/// A problem's rows on a device, with the settings of a path.
pub(super) struct PathFitter<'a> {
    pub problem: &'a Problem,
    pub prepared: ProblemData,
    pub design: DesignMatrix,
    over: PathPenalty,
    solver: &'a Solver,
    started: &'a RunStart<'a>,
    /// It is `None` until a point has no gap.
    is_separable: Cell<Option<bool>>,
}

/// The fit at one penalty.
pub(super) struct PointFit<'a> {
    pub choice: &'a Choice,
    pub certificate: Certificate,
    pub converged: bool,
    /// Whether there is no minimum, since unpenalised weights separate the classes.
    pub is_separable: bool,
    pub work_done: WorkDone,
}

impl<'a> PointFit<'a> {
    fn certified(choice: &'a Choice, certificate: Certificate, work_done: WorkDone) -> Self {
        Self { choice, certificate, converged: true, is_separable: false, work_done }
    }
}

/// The penalties of one point.
#[derive(Clone, Copy)]
pub(super) enum Penalties {
    /// The one that changes.
    One(PathPenalty, f64),
    Both {
        l2: f64,
        l1: f64,
    },
}

impl Penalties {
    pub fn applied_to(self, problem: &Problem) -> Problem {
        match self {
            Self::One(over, value) => problem.at_penalty(over, value),
            Self::Both { l2, l1 } => problem.clone().l2(l2).l1(l1),
        }
    }
}

/// Takes each fit in turn, and may end the path.
pub(super) type FitVisitor<'a> = &'a mut dyn FnMut(&PointFit<'_>) -> Result<ControlFlow<()>>;

impl Problem {
    /// The problem with one penalty replaced.
    pub(super) fn at_penalty(&self, over: PathPenalty, value: f64) -> Self {
        match over {
            PathPenalty::L1 => self.clone().l1(value),
            PathPenalty::L2 => self.clone().l2(value),
        }
    }
}

impl<'a> PathFitter<'a> {
    pub fn new(
        problem: &'a Problem,
        prepared: ProblemData,
        device: &Device,
        over: PathPenalty,
        solver: &'a Solver,
        started: &'a RunStart<'a>,
    ) -> Result<Self> {
        let design = prepared.data.ranks().run_on_device(device, |device, _| {
            DesignMatrix::upload(
                device,
                &prepared,
                solver.spec.streams.then_some(AUTO.memory_needs),
            )
        })?;
        Ok(Self { problem, prepared, design, over, solver, started, is_separable: Cell::new(None) })
    }

    /// The first penalty and, over l1, the certificate of the model that it gives.
    pub fn first_penalty(&self) -> Result<(f64, Option<Certificate>)> {
        if self.over == PathPenalty::L2 {
            return Ok((FIRST_RIDGE_IN_TRACES * self.design.feature_trace(), None));
        }
        let penalty = self.choose(&self.problem.at_penalty(self.over, 1.0))?.penalty;
        let null = self.fit_null_model(&penalty)?;
        let l1 = penalty.least_zeroing_l1(
            &null.loss_gradient[..self.design.penalized_len()],
            self.design.classes,
        );
        if l1 < f32::MIN_POSITIVE.into() {
            return Err(Error::Data("every weight is zero at any l1, so there is no path".into()));
        }
        let (mut l1, mut null) = (l1 * (1.0 + FIRST_PENALTY_MARGIN), null);
        if !self.design.loss.is_smooth() {
            l1 = self.lower_first_l1(l1, &mut null)?;
        }
        Ok((l1, Some(null)))
    }

    /// Where rows sit at a loss's corner, the `null` model has many gradients, and `l1` may be more than some of them need.
    /// Bisection finds the least l1 at which that model is still within the tolerance, and gives it its gap there.
    fn lower_first_l1(&self, l1: f64, null: &mut Certificate) -> Result<f64> {
        let start = self.design.to_weights(&null.point);
        let (mut low, mut high) = (None, l1);
        for trials in 0..FIRST_L1_TRIALS {
            let trial = low.map_or(high * if trials == 0 { 0.9 } else { 0.25 }, |low: f64| {
                (low * high).sqrt()
            });
            let mut choice = self.choose(&self.problem.at_penalty(self.over, trial))?;
            let tolerance = Job::new(&self.design, &choice, None).stopping_rule().tolerance;
            choice.solver.tolerance = Some(tolerance / 2.0);
            let fit = self.run(&Job::new(&self.design, &choice, Some(&start)))?.best;
            let gap = null.objective / fit.objective * (1.0 + fit.optimality) - 1.0;
            if fit.is_gap && gap <= tolerance {
                (high, null.optimality, null.is_gap) = (trial, gap.max(fit.optimality), true);
            } else if trials == 0 {
                break;
            } else {
                low = Some(trial);
            }
        }
        Ok(high)
    }

    /// The minimum over the weights that L1 does not penalise.
    fn fit_null_model(&self, penalty: &Penalty) -> Result<Certificate> {
        let mut problem = Problem { start: None, ..self.problem.clone() };
        problem = match penalty.has_factors() {
            true => problem.l1(OVERWHELMING_L1),
            false => problem.structure(Structure::default()).l2(0.0).bounds(0.0, 0.0),
        };
        let solver = match self.design.loss.is_smooth() && !self.design.is_streamed {
            true => Solver::working_set().tolerance(NULL_TOLERANCE),
            false if self.design.loss.is_smooth() => Solver::auto().tolerance(NULL_TOLERANCE),
            false => Solver::auto()
                .tolerance(self.solver.tolerance.unwrap_or(1.0).min(CORNER_NULL_TOLERANCE)),
        };
        let choice = problem.resolve(&self.prepared, &solver)?;
        let job = Job::new(&self.design, &choice, None);
        if *choice.solver.spec != WORKING_SET {
            return self.run(&job).map(|outcome| outcome.best);
        }
        // Any point near this minimum has a small gap, so a run would stop too soon for its gradient. A round does not.
        let stream = &mut self.design.device.stream();
        let (rule, (objective, x)) = (job.stopping_rule(), job.objective(stream)?);
        let mut solver = PathSolver::new(objective, x, &rule);
        stream.run(|stream| solver.solve_once(stream, &rule))
    }

    /// Fits at each of `values` of the penalties, each from the fit before. The `null` model is that of the first, if it is known.
    pub fn follow(
        &self,
        values: &[Penalties],
        null: Option<Certificate>,
        visit: FitVisitor<'_>,
    ) -> Result<()> {
        let problems = Vec::from_iter(values.iter().map(|value| value.applied_to(self.problem)));
        let last = self.choose(&problems[values.len() - 1])?;
        let mut start = self.problem.start_weights(&self.prepared);
        start = null.as_ref().map(|null| self.design.to_weights(&null.point)).or(start);
        if *last.solver.spec == WORKING_SET {
            let at_penalty = |problem: &Problem| {
                let Penalty { l1, l2, .. } = problem.penalty_for(&self.prepared);
                Choice { penalty: Penalty { l1, l2, ..last.penalty.clone() }, ..last.clone() }
            };
            return self.follow_by_working_sets(
                &Vec::from_iter(problems.iter().map(at_penalty)),
                start,
                visit,
            );
        }
        let mut null = null;
        for problem in &problems {
            let choice = &self.choose(problem)?;
            let job = Job::new(&self.design, choice, start.as_ref());
            // The null model's dual variables are feasible at the first penalty, so its gap stands.
            let tolerance = job.stopping_rule().tolerance;
            let fit = match null.take().filter(|null| null.is_gap && null.optimality <= tolerance) {
                Some(null) => PointFit::certified(choice, null, WorkDone::default()),
                None => self.conclude(choice, self.run(&job)?)?,
            };
            if visit(&fit)?.is_break() {
                break;
            }
            start = Some(self.design.to_weights(&fit.certificate.point));
        }
        Ok(())
    }

    /// One method serves all points. Their choices differ in their penalties alone.
    fn follow_by_working_sets(
        &self,
        choices: &[Choice],
        start: Option<Weights>,
        visit: FitVisitor<'_>,
    ) -> Result<()> {
        let stream = &mut self.design.device.stream();
        let job = Job::new(&self.design, &choices[0], start.as_ref());
        let (rule, (objective, x)) = (job.stopping_rule(), job.objective(stream)?);
        let mut solver = PathSolver::new(objective, x, &rule);
        let penalties = Vec::from_iter(choices.iter().map(|choice| &choice.penalty));
        let mut done = 0;
        while done < choices.len() {
            for point in stream.run(|stream| solver.advance(stream, &rule, &penalties[done..]))? {
                let choice = &choices[done];
                let mut fit = PointFit::certified(choice, point.certificate, point.work_done);
                if !point.is_certified {
                    // The driver knows when to tighten a certificate, and when to give up.
                    let PathSolver { objective, method, .. } = &mut solver;
                    let (checkpoints, observer) =
                        (&mut self.no_checkpoints()?, &mut |_: &_| ControlFlow::Continue(()));
                    fit = self.conclude(
                        choice,
                        rule.run(objective, method, stream, checkpoints, self.started, observer)?,
                    )?;
                }
                if visit(&fit)?.is_break() {
                    return Ok(());
                }
                done += 1;
            }
        }
        Ok(())
    }

    /// A run has not converged if unpenalised weights separate the classes, which they then do at every point.
    fn conclude<'c>(&self, choice: &'c Choice, outcome: SolverOutcome) -> Result<PointFit<'c>> {
        let Self { design, prepared, started, .. } = self;
        if self.is_separable.get().is_none() && !outcome.best.is_gap {
            self.is_separable
                .set(Some(separation::is_separable(design, prepared, choice, &outcome, started)?));
        }
        let is_separable =
            self.is_separable.get() == Some(true) && design.loss.gives_probabilities();
        let last = outcome.rounds[outcome.rounds.len() - 1];
        let work_done = WorkDone { epochs: last.epochs, steps: last.steps };
        let converged = outcome.converged && !is_separable;
        Ok(PointFit { choice, certificate: outcome.best, converged, is_separable, work_done })
    }

    fn choose(&self, problem: &Problem) -> Result<Choice> {
        let Self { design, prepared, solver, .. } = self;
        let (choice, _) = problem.plan(&design.device, prepared, solver, design.is_streamed)?;
        if design.is_streamed {
            problem.check_streams(prepared, &choice.solver)?;
        }
        Ok(choice)
    }

    fn run(&self, job: &Job<'_>) -> Result<SolverOutcome> {
        job.run(&mut self.no_checkpoints()?, self.started, &mut |_| ControlFlow::Continue(()))
    }

    fn no_checkpoints(&self) -> Result<Checkpoints> {
        CheckpointPaths::default().open(&self.design.device, self.design.ranks(), |_| Ok(()))
    }
}
