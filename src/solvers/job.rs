//! Running a solver on a linear model.

use super::Solver;
use super::choice::Choice;
use super::spec::{Boxed, OnLinear};
use super::variance_reduced::Finito;
use crate::device::{Buffer, Stream};
use crate::driver::{RoundObserver, RunStart, SolverOutcome, StoppingRule};
use crate::linear::{
    Batching, DesignMatrix, LinearObjective, MiniBatchObjective, Preconditioning,
    SmoothnessConstants,
};
use crate::penalty::Penalty;
use crate::storage::Checkpoints;
use crate::{Result, Sampling, Weights};

/// Records one round of a method.
pub(super) type RoundRecorder<'a> = &'a mut (dyn FnMut(&mut Stream) -> Result<()> + Send);

/// A problem as its method sees it, and that method.
type ProblemAndMethod<'a, P> = (P, Boxed<'a, P>);

/// A problem on a device, with a solver that suits it.
pub(crate) struct Job<'a> {
    pub design: &'a DesignMatrix,
    pub penalty: &'a Penalty,
    choice: &'a Choice,
    start: Option<&'a Weights>,
    pub solver: &'a Solver,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        design: &'a DesignMatrix,
        choice: &'a Choice,
        start: Option<&'a Weights>,
    ) -> Self {
        Self { design, penalty: &choice.penalty, choice, start, solver: &choice.solver }
    }

    pub fn run(
        &self,
        checkpoints: &mut Checkpoints,
        started: &RunStart<'_>,
        round_observer: RoundObserver<'_>,
    ) -> Result<SolverOutcome> {
        let stream = &mut self.design.device.stream();
        let rule = self.stopping_rule();
        self.solver.warn_of_unused_settings();
        if self.solver.spec.takes_full_gradients() {
            let (mut problem, mut method) = self.full_gradient_method(stream)?;
            rule.run(&mut problem, &mut *method, stream, checkpoints, started, round_observer)
        } else {
            let (mut problem, mut method) = self
                .stochastic_method(stream, checkpoints.peek(MiniBatchObjective::BATCH_SIZE_KEY))?;
            rule.run(&mut problem, &mut *method, stream, checkpoints, started, round_observer)
        }
    }

    /// Takes two rounds with no check, for comparing backends.
    pub fn point_after_two_rounds(&self) -> Result<Vec<f32>> {
        fn two_rounds<P>(
            (mut problem, mut method): ProblemAndMethod<'_, P>,
            stream: &mut Stream,
            max_epochs: usize,
        ) -> Result<Vec<f32>> {
            method.round(&mut problem, stream, max_epochs / 2)?;
            method.round(&mut problem, stream, max_epochs)?;
            stream.fetch(method.point().all())
        }
        let stream = &mut self.design.device.stream();
        let max_epochs = self.stopping_rule().max_epochs;
        match self.solver.spec.takes_full_gradients() {
            true => two_rounds(self.full_gradient_method(stream)?, stream, max_epochs),
            false => two_rounds(self.stochastic_method(stream, None)?, stream, max_epochs),
        }
    }

    /// Calls `body` with a stream and a stochastic method's round, for timing.
    pub fn with_round_recorder<T>(
        &self,
        body: impl FnOnce(&mut Stream, RoundRecorder<'_>) -> T,
    ) -> Result<T> {
        let stream = &mut self.design.device.stream();
        let (mut problem, mut method) = self.stochastic_method(stream, None)?;
        Ok(body(stream, &mut |stream| method.round(&mut problem, stream, usize::MAX).map(drop)))
    }

    pub fn stopping_rule(&self) -> StoppingRule {
        // Without a ridge or a smooth loss, the gap falls only as fast as the error in the weights.
        let tolerance = match self.penalty {
            _ if !self.design.loss.is_smooth() || self.choice.has_structure => 1e-4,
            penalty if penalty.l2 == 0.0 && !penalty.is_smooth() => 1e-5,
            _ => 1e-6,
        };
        StoppingRule {
            tolerance: self.solver.tolerance.unwrap_or(tolerance),
            max_epochs: self.solver.planned_epochs(),
            on_rise: self.solver.on_rise(),
        }
    }

    pub fn is_warm_start(&self) -> bool {
        self.start.is_some()
    }

    /// The step size that was set, or else the default that most stochastic methods share.
    pub fn step_size(&self, constants: &SmoothnessConstants) -> f64 {
        self.solver.step_size.unwrap_or(if self.solver.importance {
            constants.importance_step_size()
        } else {
            constants.step_size()
        })
    }

    fn full_gradient_method(
        &self,
        stream: &mut Stream,
    ) -> Result<ProblemAndMethod<'a, LinearObjective<'a>>> {
        let OnLinear::FullGradient(new) = self.solver.spec.linear else {
            unreachable!("{} takes no full gradients", self.solver.name)
        };
        let (mut problem, x) = self.objective(stream)?;
        let method = new(self, &mut problem, stream, x)?;
        Ok((problem, method))
    }

    /// A resumed run keeps the batch size that it had.
    fn stochastic_method(
        &self,
        stream: &mut Stream,
        resumed_batch: Option<usize>,
    ) -> Result<ProblemAndMethod<'a, MiniBatchObjective<'a>>> {
        let OnLinear::Stochastic(batches, new) = self.solver.spec.linear else {
            unreachable!("{} takes no batches", self.solver.name)
        };
        let (linear, x) = self.objective(stream)?;
        let solver = self.solver;
        let rows = self.design.rows();
        let min_batch = if batches.are_fixed {
            Finito::min_batch(rows, self.design.width() * self.design.classes)
        } else {
            1
        };
        let default_batch =
            |constants: &_| solver.batch_size_for(rows, (batches.size)(constants)).max(min_batch);
        let sampling = solver.sampling.unwrap_or(batches.samplings[0]);
        let batching = Batching {
            size: &|constants| resumed_batch.unwrap_or(default_batch(constants)).max(1),
            seed: solver.seed.unwrap_or(0),
            sampling,
            has_fixed_batches: batches.are_fixed,
            importance: solver.importance,
            // In cyclic order, a batch does not reach a column as often as its chance says.
            may_skip_columns: (batches.skips_columns)(solver) && sampling != Sampling::Cyclic,
        };
        let mut problem = MiniBatchObjective::new(linear, stream, batching)?;
        let method = new(self, &mut problem, stream, x)?;
        Ok((problem, method))
    }

    pub(super) fn objective(&self, stream: &mut Stream) -> Result<(LinearObjective<'a>, Buffer)> {
        let &Self { design, penalty, solver, .. } = self;
        let preconditioning = match solver.precondition {
            _ if !solver.spec.is_preconditioned => Preconditioning::Identity,
            Some(false) => Preconditioning::Identity,
            Some(true) => Preconditioning::Diagonal,
            None if solver.spec.takes_full_gradients() => {
                Preconditioning::for_full_gradients(design, penalty)
            }
            None => Preconditioning::for_batches(design, penalty),
        };
        let x = design.device.upload(stream, &design.initial_point(self.start, penalty))?;
        let terms = self.choice.terms.as_ref();
        Ok((LinearObjective::new(design, penalty, terms, preconditioning, stream)?, x))
    }
}
