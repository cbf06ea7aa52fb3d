//! The ADMMs that store nothing for each row. Their step falls as 1/√epochs, and their answer is the
//! mean of the iterates, each weighed by its number.

use super::stoc_inverse::CachedInverse;
use super::{ANY_ADMM, Balanced, NO_RANGE, calibrate, coupling, coupling_mut};
use crate::Result;
use crate::device::op::{Map, Op, ProxParams};
use crate::device::{Buffer, MapContext, MapFormula, Source, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::MiniBatchObjective;
use crate::objective::{Certifiable, DerivativeMode, RowSteps, Stochastic};
use crate::solvers::job::Job;
use crate::solvers::spec::{BatchPolicy, Boxed, Manual, OnLinear, SolverSpec};
use crate::solvers::stochastic::{GradientStep, StepBuffers, StepVectors};
use crate::storage::Checkpointer;
use crate::vector::{State, state};

const ONLINE: SolverSpec =
    SolverSpec { takes_any_loss: true, epochs: SolverSpec::SUBLINEAR_EPOCHS, ..ANY_ADMM };

pub(crate) static OL_ADMM: SolverSpec = SolverSpec {
    name: "ol-admm",
    manual: Manual { source: "Wang and Banerjee 2012", memory: "", rate: "1/√t (c)" },
    linear: OnLinear::Stochastic(BatchPolicy::DEFAULT, |job, problem, stream, x| {
        start(job, problem, stream, x, Variant::Ol)
    }),
    ..ONLINE
};

pub(crate) static STOC_ADMM: SolverSpec = SolverSpec {
    name: "stoc-admm",
    manual: Manual {
        source: "Ouyang et al. 2013",
        memory: "d², up to 4,096 features",
        rate: "1/√t (c)",
    },
    check_size: |_, prepared, _| CachedInverse::check_size(prepared.data.features()),
    linear: OnLinear::Stochastic(BatchPolicy::DEFAULT, |job, problem, stream, x| {
        start(job, problem, stream, x, Variant::Stoc(CachedInverse::default()))
    }),
    ..ONLINE
};

pub(crate) static OPG_ADMM: SolverSpec = SolverSpec {
    name: "opg-admm",
    manual: Manual { source: "Suzuki 2013", memory: "", rate: "1/√t (c)" },
    linear: OnLinear::Stochastic(BatchPolicy::DEFAULT, |job, problem, stream, x| {
        start(job, problem, stream, x, Variant::Opg)
    }),
    ..ONLINE
};

pub(crate) static RDA_ADMM: SolverSpec = SolverSpec {
    name: "rda-admm",
    manual: Manual { source: "Suzuki 2013", memory: "", rate: "1/√t (c)" },
    linear: OnLinear::Stochastic(BatchPolicy::DEFAULT, |job, problem, stream, x| {
        start(job, problem, stream, x, Variant::Rda)
    }),
    ..ONLINE
};

fn start<'a>(
    job: &Job<'a>,
    problem: &mut MiniBatchObjective<'a>,
    stream: &mut Stream,
    x: Buffer,
    variant: Variant,
) -> Result<Boxed<'a, MiniBatchObjective<'a>>> {
    calibrate(job, problem);
    let step_size = job.step_size(&problem.constants);
    coupling_mut(problem).enable_averaging()?;
    let [average, batch_gradient, gradient_sum, start_or_next] = problem.space().vectors()?;
    stream.copy(&x, &average)?;
    stream.copy(&x, &start_or_next)?;
    let buffers = Buffers { x, average, batch_gradient, gradient_sum, start_or_next };
    let ridge = problem.linear.ridge_smoothness();
    Ok(Balanced::boxed(Online { variant, buffers, step_size, ridge }, NO_RANGE))
}

enum Variant {
    Ol,
    Stoc(CachedInverse),
    Opg,
    Rda,
}

struct Online {
    variant: Variant,
    buffers: Buffers,
    /// The first step's size.
    step_size: f64,
    /// The ridge's greatest curvature, once preconditioned.
    ridge: f64,
}

struct Buffers {
    x: Buffer,
    average: Buffer,
    batch_gradient: Buffer,
    /// The whole objective's gradient: this step's in STOC-ADMM, and the sum of all steps' in RDA-ADMM.
    gradient_sum: Buffer,
    /// RDA-ADMM's starting point, or STOC-ADMM's next x.
    start_or_next: Buffer,
}

#[derive(Clone, Copy)]
struct Step {
    batch: usize,
    size: f64,
    averaging_weight: f64,
}

impl Step {
    fn gradient_step(self, step_size: f64) -> GradientStep {
        GradientStep {
            averaging_weight: self.averaging_weight as f32,
            ..GradientStep::new(step_size)
        }
    }
}

impl Online {
    fn advance(
        &mut self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        batch: usize,
    ) -> Result<()> {
        let steps_done = problem.work_done().steps as f64;
        let step = Step {
            batch,
            size: self.step_size
                / (1.0 + steps_done / problem.constants.batches_per_epoch()).sqrt(),
            averaging_weight: 2.0 / (steps_done + 2.0),
        };
        match &mut self.variant {
            Variant::Ol => self.buffers.ol_step(problem, stream, step),
            Variant::Stoc(inverse) => self.buffers.stoc_step(problem, stream, step, inverse),
            Variant::Opg => self.buffers.opg_step(problem, stream, step),
            Variant::Rda => self.buffers.rda_step(problem, stream, step, self.ridge),
        }
    }
}

impl Buffers {
    /// OL-ADMM (Wang and Banerjee 2012): the mean of each row's own proximal step, with the coupling linearised.
    fn ol_step(
        &self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        step: Step,
    ) -> Result<()> {
        problem.work_done().steps += 1;
        let Self { x, average, batch_gradient, .. } = self;
        let space = problem.space();
        let coupling = coupling(problem);
        let preconditioner = problem.preconditioner();
        let step_size = (step.size.recip() + coupling.curvature()).recip();
        let coupling_step =
            space.map(GradientStep::new(step_size), bind!(StepVectors { x, preconditioner }));
        stream.record(Op::Map(coupling.with_gradient(coupling_step)))?;
        let derivatives = problem.implicit_derivatives(
            problem.loss_derivatives(DerivativeMode::Plain),
            0.0,
            step_size,
        );
        problem.sum_batch(stream, step.batch, x, derivatives, batch_gradient)?;
        let vectors = bind!(StepVectors { x, batch_gradient, preconditioner, average });
        let loss_step =
            Map { penalty: ProxParams::NONE, ..space.map(step.gradient_step(step_size), vectors) };
        stream.record(Op::Map(problem.with_batch_gradient(loss_step)))?;
        coupling.update_multipliers(stream, x, step.averaging_weight)
    }

    /// STOC-ADMM (Ouyang et al. 2013): the loss is linearised, and the coupling is not.
    fn stoc_step(
        &mut self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        step: Step,
        inverse: &mut CachedInverse,
    ) -> Result<()> {
        problem.work_done().steps += 1;
        self.accumulate(problem, stream, step, AccumulateGradient::default())?;
        let Self { x, gradient_sum, start_or_next: next, .. } = self;
        inverse.step(problem, stream, step.size, x, gradient_sum, next)?;
        std::mem::swap(x, next);
        coupling(problem).update_multipliers(stream, x, step.averaging_weight)
    }

    /// OPG-ADMM (Suzuki 2013): both the loss and the coupling are linearised.
    fn opg_step(
        &self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        step: Step,
    ) -> Result<()> {
        let Self { x, average, batch_gradient, .. } = self;
        problem.batch_gradient(stream, step.batch, x, false, batch_gradient)?;
        let buffers = StepBuffers { average: Some(average), ..StepBuffers::new(x, batch_gradient) };
        step.gradient_step(step.size).record(problem, stream, buffers)
    }

    /// RDA-ADMM (Suzuki 2013): a step from the start, against the sum of all gradients so far.
    fn rda_step(
        &self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        step: Step,
        ridge: f64,
    ) -> Result<()> {
        problem.work_done().steps += 1;
        let coupling = coupling(problem);
        let step_size = (step.size.recip() + coupling.curvature() + ridge).recip() as f32;
        let formula = AccumulateGradient { sum_weight: 1.0, step_size, ..Default::default() };
        self.accumulate(problem, stream, step, formula)?;
        coupling.update_multipliers(stream, &self.x, step.averaging_weight)
    }

    /// Sums the batch's gradient, and runs `formula` with the step's averaging weight.
    fn accumulate(
        &self,
        problem: &MiniBatchObjective<'_>,
        stream: &mut Stream,
        step: Step,
        mut formula: AccumulateGradient,
    ) -> Result<()> {
        let Self { x, average, batch_gradient, gradient_sum, start_or_next: start } = self;
        let derivatives = problem.loss_derivatives(DerivativeMode::Plain);
        problem.sum_batch(stream, step.batch, x, derivatives, batch_gradient)?;
        formula.averaging_weight = step.averaging_weight as f32;
        let preconditioner = problem.preconditioner();
        let vectors = bind!(AccumulateVectors {
            x,
            batch_gradient,
            gradient_sum,
            preconditioner,
            start,
            average
        });
        let map = problem.with_batch_gradient(problem.space().map(formula, vectors));
        stream.record(Op::Map(coupling(problem).with_gradient(map)))
    }
}

impl Method<MiniBatchObjective<'_>> for Online {
    fn round(
        &mut self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        _: usize,
    ) -> Result<RoundEnd> {
        let first_id = self.buffers.x.id();
        (0..problem.draw_epoch(stream)?)
            .try_for_each(|batch| self.advance(problem, stream, batch))?;
        // STOC-ADMM swaps x at each step, but a round must leave it in the buffer that `state` gave.
        let Buffers { x, start_or_next: next, .. } = &mut self.buffers;
        if x.id() != first_id {
            stream.copy(x, next)?;
            std::mem::swap(x, next);
        }
        Ok(RoundEnd::Complete)
    }

    fn point(&self) -> &Buffer {
        &self.buffers.average
    }

    fn state(&self, _: &MiniBatchObjective<'_>) -> State {
        let Buffers { x, average, gradient_sum, .. } = &self.buffers;
        state(&[("x", x), ("mean", average), ("total", gradient_sum)], &[])
    }

    fn save_or_restore(
        &mut self,
        problem: &mut MiniBatchObjective<'_>,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("eta", &mut self.step_size)?;
        let Variant::Stoc(inverse) = &mut self.variant else { return Ok(()) };
        inverse.save_or_restore(problem, checkpointer)
    }

    fn halve_step(&mut self, _: &MiniBatchObjective<'_>) -> Result<()> {
        self.step_size /= 2.0;
        Ok(())
    }
}

hyperparameters! {
    /// Adds the whole objective's gradient to a sum and, unless `step_size` is 0, steps from the start against that sum.
    struct AccumulateGradient {
        /// The factor on the earlier sum.
        sum_weight: f32,
        step_size: f32,
        averaging_weight: f32,
    }
}

vectors! {
    struct AccumulateVectors {
        x: Weights,
        batch_gradient: BatchGradient,
        gradient_sum: Write,
        preconditioner: Read,
        start: Read,
        /// The running average of the iterates.
        average: Write,
        coupling_gradient: Product,
    }
}

impl MapFormula for AccumulateGradient {
    const SOURCES: &[Source] = &[wgsl!("solvers/accumulate_gradient")];
    type Vectors = AccumulateVectors;
    type Sums = ();

    #[inline(always)]
    fn apply(&self, v: &mut AccumulateVectors, context: &mut MapContext<'_>) {
        let gradient = v.batch_gradient + context.penalty.l2 * v.x + v.coupling_gradient;
        v.gradient_sum = self.sum_weight * v.gradient_sum + gradient;
        v.x = if self.step_size > 0.0 {
            v.start - self.step_size * v.preconditioner * v.gradient_sum
        } else {
            v.x
        };
        v.average += self.averaging_weight * (v.x - v.average);
    }
}
