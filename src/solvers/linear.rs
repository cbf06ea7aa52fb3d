//! Running a solver on a linear model: each method's defaults, and what it asks of the data.

use std::sync::Arc;

use super::admm::{
    Balanced, Exact, Inverse, Linearized, Online, SagAdmm, SdcaAdmm, Step, coupling_mut,
};
use super::batch::{Fista, Lbfgs, Multiplier, NewtonCg};
use super::choice::Choice;
use super::solver::{Kind, USUAL_BATCH};
use super::stochastic::{ByRule, Mean, ProximalSgd};
use super::variance_reduced::{Estimate, Katyusha, Saga, Sdca, Svrg};
use super::{Snapshot, Solver};
use crate::data::Sampling;
use crate::device::{Buffer, Stream};
use crate::models::linear::{Batching, Constants, Design, Linear, Metric, Sampled};
use crate::models::{Layer, Penalty, Terms};
use crate::scheduler::{Method, Outcome, Plan, Started, Watcher};
use crate::storage::Checkpoints;
use crate::{Loss, Result};

pub(super) type Round<'a> = &'a mut (dyn FnMut(&mut Stream) -> Result<()> + Send);

/// A problem on a device, with a solver that suits it.
pub(super) struct Job<'a> {
    design: &'a Design,
    penalty: &'a Penalty,
    terms: Option<&'a Arc<Terms>>,
    structured: bool,
    start: Option<&'a Layer>,
    solver: &'a Solver,
}

impl<'a> Job<'a> {
    pub fn new(design: &'a Design, choice: &'a Choice, start: Option<&'a Layer>) -> Self {
        let Choice { solver, penalty, terms, structured } = choice;
        Self { design, penalty, terms: terms.as_ref(), structured: *structured, start, solver }
    }

    pub fn run(
        &self,
        checkpoints: &mut Checkpoints,
        started: &Started<'_>,
        watcher: Watcher<'_>,
    ) -> Result<Outcome> {
        let (stream, plan) = (&mut self.design.device.stream(), self.plan());
        self.solver.warn_of_unused_step();
        if self.solver.takes_full_gradients() {
            let (mut problem, mut method) = self.full_gradient_method(stream)?;
            plan.run((&mut problem, &mut *method), (stream, checkpoints), started, watcher)
        } else {
            let (mut problem, mut method) =
                self.stochastic_method(stream, checkpoints.peek(Sampled::BATCH))?;
            plan.run((&mut problem, &mut *method), (stream, checkpoints), started, watcher)
        }
    }

    /// The points after two rounds, with no check. For comparing backends.
    pub fn sample(&self) -> Result<Vec<f32>> {
        fn two_rounds<P>(
            (mut problem, mut method): (P, Box<dyn Method<P> + '_>),
            stream: &mut Stream,
            cap: usize,
        ) -> Result<Vec<f32>> {
            method.round(&mut problem, stream, cap / 2)?;
            method.round(&mut problem, stream, cap)?;
            stream.fetch(method.point().all())
        }
        let (stream, cap) = (&mut self.design.device.stream(), self.plan().cap);
        match self.solver.takes_full_gradients() {
            true => two_rounds(self.full_gradient_method(stream)?, stream, cap),
            false => two_rounds(self.stochastic_method(stream, None)?, stream, cap),
        }
    }

    /// Lends `take` a stream, and the recording of one round of a stochastic method. For timing.
    pub fn lend_rounds<T>(&self, take: impl FnOnce(&mut Stream, Round<'_>) -> T) -> Result<T> {
        let stream = &mut self.design.device.stream();
        let (mut problem, mut method) = self.stochastic_method(stream, None)?;
        Ok(take(stream, &mut |stream| method.round(&mut problem, stream, usize::MAX).map(drop)))
    }

    pub fn plan(&self) -> Plan {
        // Without a ridge or a smooth loss, the gap falls only as fast as the error in the weights.
        let tolerance = match self.penalty {
            _ if self.design.loss == Loss::Hinge || self.structured => 1e-4,
            penalty if penalty.l2 == 0.0 && !penalty.is_smooth() => 1e-5,
            _ => 1e-6,
        };
        Plan {
            tolerance: self.solver.tolerance.unwrap_or(tolerance),
            cap: self.solver.cap(),
            guard: self.solver.guard(),
        }
    }

    fn objective(&self, stream: &mut Stream) -> Result<(Linear<'a>, Buffer)> {
        let &Self { design, penalty, solver, .. } = self;
        let metric = match (solver.kind, solver.precondition) {
            (Kind::Sdca | Kind::DualFreeSdca | Kind::Rule, _) | (_, Some(false)) => Metric::Plain,
            (_, Some(true)) => Metric::Diagonal,
            _ if solver.takes_full_gradients() => Metric::for_full_gradients(design),
            _ => Metric::for_batches(design, penalty),
        };
        let x = design.device.upload(stream, &design.point(self.start, penalty))?;
        Ok((Linear::new(design, (penalty, self.terms), metric, stream)?, x))
    }

    fn full_gradient_method(
        &self,
        stream: &mut Stream,
    ) -> Result<(Linear<'a>, Box<dyn Method<Linear<'a>> + 'a>)> {
        let (mut linear, x) = self.objective(stream)?;
        let (problem, rho) = (&mut linear, self.solver.rho);
        let method: Box<dyn Method<Linear<'a>> + 'a> = match self.solver.kind {
            Kind::Multiplier if self.penalty.is_bounded() => {
                Box::new(Multiplier::new(problem, stream, rho, |p, s| Fista::new(p, s, x, true))?)
            }
            Kind::Multiplier => {
                Box::new(Multiplier::new(problem, stream, rho, |p, s| Lbfgs::new(p, s, x))?)
            }
            Kind::Admm | Kind::LinearizedAdmm => Box::new(self.batch_admm(problem, stream, x)?),
            Kind::Lbfgs => Box::new(Lbfgs::new(problem, stream, x)?),
            Kind::NewtonCg => Box::new(NewtonCg::new(problem, stream, x)?),
            kind => Box::new(Fista::new(problem, stream, x, kind == Kind::Fista)?),
        };
        Ok((linear, method))
    }

    fn batch_admm(
        &self,
        problem: &mut Linear<'a>,
        stream: &mut Stream,
        x: Buffer,
    ) -> Result<Balanced<'a, Linear<'a>>> {
        let curvature = problem.curvature(stream)?;
        coupling_mut(problem).calibrate(curvature, self.solver.rho);
        if self.solver.kind == Kind::Admm {
            return Ok(Balanced::freely(Box::new(Exact::new(problem, stream, x)?)));
        }
        let matrix = if self.solver.precondition == Some(false) {
            None
        } else {
            problem.bound_hessian(stream)?
        };
        let balanced = if matrix.is_some() { Balanced::freely } else { Balanced::linearized };
        Ok(balanced(Box::new(Linearized::new(problem, x, curvature, matrix)?)))
    }

    fn stochastic_admm(
        &self,
        problem: &mut Sampled<'a>,
        stream: &mut Stream,
        x: Buffer,
    ) -> Result<Balanced<'a, Sampled<'a>>> {
        let (&Solver { step, rho, kind, .. }, constants) = (self.solver, problem.constants);
        coupling_mut(problem).calibrate(constants.curvature * constants.spectrum, rho);
        let (eta, warm) = (step.unwrap_or(constants.step()), self.start.is_some());
        let online = match kind {
            Kind::SvrgAdmm => {
                return Ok(Balanced::linearized(Box::new(Svrg::new(
                    problem,
                    x,
                    eta,
                    Snapshot::Last,
                    false,
                    0,
                )?)));
            }
            Kind::SagAdmm => {
                return Ok(Balanced::linearized(Box::new(SagAdmm::new(problem, (x, warm), eta)?)));
            }
            Kind::SdcaAdmm => {
                return Ok(Balanced::pinned(Box::new(SdcaAdmm::new(
                    problem,
                    stream,
                    x,
                    (step.unwrap_or(1.0), rho),
                )?)));
            }
            Kind::OlAdmm => Step::Implicit,
            Kind::StocAdmm => Step::Solved(Inverse::default()),
            Kind::OpgAdmm => Step::Gradient,
            _ => Step::DualAveraging,
        };
        Ok(Balanced::pinned(Box::new(Online::new(problem, stream, x, (online, eta))?)))
    }

    fn batch(&self, constants: &Constants) -> usize {
        let wanted = match self.solver.kind {
            Kind::Sgd | Kind::Rule => USUAL_BATCH,
            Kind::Katyusha => Katyusha::batch(constants),
            _ => USUAL_BATCH.max(8.0 * constants.longest / constants.spectrum),
        };
        let (rows, len) = (self.design.rows(), self.design.width() * self.design.classes);
        let least =
            if self.solver.kind == Kind::SagAdmm { SagAdmm::least_batch(rows, len) } else { 1 };
        self.solver.batch_for(rows, wanted).max(least)
    }

    /// The average that SGD returns.
    fn average(&self) -> Option<Mean> {
        let Solver { average, schedule, .. } = *self.solver;
        average.map(Mean::Given).or(schedule.is_none().then_some(Mean::Cubic))
    }

    /// A resumed run keeps the `batch` size that it had.
    fn stochastic_method(
        &self,
        stream: &mut Stream,
        batch: Option<usize>,
    ) -> Result<(Sampled<'a>, Box<dyn Method<Sampled<'a>> + 'a>)> {
        let ((linear, x), solver, seed) =
            (self.objective(stream)?, self.solver, self.solver.seed.unwrap_or(0));
        // A mean of the iterates, momentum and moments all change every weight at every step.
        let may_skip = match solver.kind {
            Kind::Saga | Kind::Sdca | Kind::DualFreeSdca => true,
            Kind::Sag => !solver.line_search,
            Kind::Svrg => solver.snapshot != Snapshot::Mean && !solver.importance,
            Kind::Sgd => self.average().is_none(),
            _ => false,
        };
        let batching = Batching {
            size: &|constants| batch.unwrap_or(self.batch(constants)).max(1),
            seed,
            sampling: match solver.kind {
                Kind::Sag | Kind::SdcaAdmm => Sampling::RandomBlock,
                Kind::SagAdmm => Sampling::FixedBlock,
                _ => Sampling::Shuffle,
            },
            importance: solver.importance,
            may_skip,
        };
        let mut problem = Sampled::new(linear, stream, batching)?;
        let constants = problem.constants;
        let default = if solver.importance { constants.weighted_step() } else { constants.step() };
        let (eta, warm) = (solver.step.unwrap_or(default), self.start.is_some());
        let method: Box<dyn Method<Sampled<'a>> + 'a> = match solver.kind {
            kind if kind.is_admm() => Box::new(self.stochastic_admm(&mut problem, stream, x)?),
            Kind::Saga => {
                Box::new(Saga::new(&problem, stream, (x, warm), Estimate::Unbiased, solver.step)?)
            }
            Kind::Sag => {
                let estimate =
                    if solver.line_search { Estimate::MeanWithSearch } else { Estimate::Mean };
                Box::new(Saga::new(&problem, stream, (x, warm), estimate, solver.step)?)
            }
            Kind::Svrg => {
                Box::new(Svrg::new(&problem, x, eta, solver.snapshot, solver.sgd_start, seed)?)
            }
            Kind::Katyusha => Box::new(Katyusha::new(&problem, stream, x, eta)?),
            Kind::Sdca | Kind::DualFreeSdca => Box::new(Sdca::new(
                &problem,
                x,
                solver.kind != Kind::Sdca,
                solver.step.unwrap_or(1.0),
            )?),
            Kind::Sgd => {
                let schedule = solver.schedule.unwrap_or_default();
                let gamma = if constants.convexity > 0.0 {
                    2.0 / (constants.convexity * default)
                } else {
                    constants.blocks()
                };
                let fitted = schedule.or_gamma(gamma);
                let steps =
                    solver.step.map_or((default / fitted.peak(), fitted), |step| (step, schedule));
                Box::new(ProximalSgd::new(&problem, stream, x, steps, self.average())?)
            }
            _ => {
                let mut recipe = solver.recipe.clone().expect("a rule has its recipe");
                recipe.rule.common.lr = solver.step.unwrap_or(recipe.rule.common.lr);
                recipe.average = solver.average.or(recipe.average);
                Box::new(ByRule::new(
                    &problem,
                    stream,
                    x,
                    solver.schedule.into_iter().fold(recipe, crate::Recipe::schedule),
                )?)
            }
        };
        Ok((problem, method))
    }
}
