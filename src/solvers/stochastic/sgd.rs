//! Proximal SGD, with a schedule and averaging.

use super::{Derivatives, GradientStep, StepBuffers};
use crate::device::{Buffer, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::MiniBatchObjective;
use crate::objective::Stochastic;
use crate::solvers::job::Job;
use crate::solvers::spec::{
    BatchPolicy, Boxed, Manual, OnLinear, Penalties, SolverOption, SolverSpec,
};
use crate::storage::Checkpointer;
use crate::vector::{State, state};
use crate::{Average, Loss, Result, Sampling, Schedule, Solver};

pub(crate) static SGD: SolverSpec = SolverSpec {
    name: "sgd",
    manual: Manual {
        source: "Robbins and Monro 1951; Polyak and Juditsky 1992",
        memory: "",
        rate: "1/t; 1/√t with no ridge",
    },
    takes_any_loss: true,
    options: &[SolverOption::Schedule, SolverOption::Average],
    epochs: SolverSpec::SUBLINEAR_EPOCHS,
    is_compared: true,
    linear: OnLinear::Stochastic(
        BatchPolicy {
            skips_columns: |solver| Averaging::of(solver).is_none(),
            ..BatchPolicy::PLAIN
        },
        start_sgd,
    ),
    ..SolverSpec::DEFAULT
};

pub(crate) static AVERAGED_SGD: SolverSpec = SolverSpec {
    name: "averaged-sgd",
    manual: Manual {
        source: "Bach and Moulines 2013",
        memory: "",
        rate: "1/t on the square loss, even with no ridge (a)",
    },
    penalties: Penalties::Ridge,
    epochs: SolverSpec::SUBLINEAR_EPOCHS,
    linear: OnLinear::Stochastic(AVERAGED_BATCHES, start_averaged),
    ..SolverSpec::DEFAULT
};

/// Bach and Moulines's analysis draws with replacement.
pub(super) const AVERAGED_BATCHES: BatchPolicy = BatchPolicy {
    samplings: &[Sampling::WithReplacement, Sampling::WithoutReplacement, Sampling::Cyclic],
    ..BatchPolicy::PLAIN
};

/// Bach and Moulines's constant step size, unless one was set.
pub(super) fn averaged_step_size(job: &Job<'_>, problem: &MiniBatchObjective<'_>) -> f64 {
    job.solver.step_size.unwrap_or(0.5 / problem.constants.smoothness())
}

fn start_sgd<'a>(
    job: &Job<'a>,
    problem: &mut MiniBatchObjective<'a>,
    stream: &mut Stream,
    x: Buffer,
) -> Result<Boxed<'a, MiniBatchObjective<'a>>> {
    let solver = job.solver;
    let constants = problem.constants;
    let step_size = job.step_size(&constants);
    let schedule = solver.schedule.unwrap_or_default();
    let gamma = match constants.strong_convexity {
        0.0 => constants.batches_per_epoch(),
        convexity => 2.0 / (convexity * step_size),
    };
    let fitted = schedule.with_default_gamma(gamma);
    // The default step size is the longest that the schedule may take.
    let (step_size, schedule) = if solver.step_size.is_some() {
        (step_size, schedule)
    } else {
        (step_size / fitted.peak_factor(), fitted)
    };
    Ok(Box::new(ProximalSgd::new(problem, stream, x, step_size, schedule, Averaging::of(solver))?))
}

fn start_averaged<'a>(
    job: &Job<'a>,
    problem: &mut MiniBatchObjective<'a>,
    stream: &mut Stream,
    x: Buffer,
) -> Result<Boxed<'a, MiniBatchObjective<'a>>> {
    let loss = job.design.loss.kind;
    if loss != Loss::Square {
        log::warn!(
            "averaged-sgd reaches the minimum of the square loss alone: online-newton does of {loss} too"
        );
    }
    let step_size = averaged_step_size(job, problem);
    let averaging = Some(Averaging::Given(Average::uniform()));
    Ok(Box::new(ProximalSgd::new(problem, stream, x, step_size, Schedule::constant(), averaging)?))
}

/// Which mean of the iterates is the answer.
#[derive(Clone, Copy)]
pub(crate) enum Averaging {
    Given(Average),
    /// Step t weighs about t³ (Shamir and Zhang 2013). That is close to the mean of the second half,
    /// but needs no end to be known, so a run can be resumed with more epochs.
    Cubic,
}

impl Averaging {
    /// The average that SGD returns, if any.
    fn of(solver: &Solver) -> Option<Self> {
        solver.average.map(Self::Given).or(solver.schedule.is_none().then_some(Self::Cubic))
    }

    /// The weight of step `t`, counted from 1, in the average so far.
    fn weight_at(self, t: u64) -> f64 {
        match self {
            Self::Given(average) => average.weight_at(t),
            Self::Cubic => 4.0 / (t as f64 + 3.0),
        }
    }
}

pub(crate) struct ProximalSgd {
    x: Buffer,
    batch_gradient: Buffer,
    average: Option<(Averaging, Buffer)>,
    step_size: f64,
    schedule: Schedule,
}

impl ProximalSgd {
    pub fn new(
        problem: &impl Stochastic,
        stream: &mut Stream,
        x: Buffer,
        step_size: f64,
        schedule: Schedule,
        averaging: Option<Averaging>,
    ) -> Result<Self> {
        let [batch_gradient, average] = problem.space().vectors()?;
        stream.copy(&x, &average)?;
        Ok(Self {
            x,
            batch_gradient,
            average: averaging.map(|averaging| (averaging, average)),
            step_size,
            schedule,
        })
    }
}

impl<P: Stochastic> Method<P> for ProximalSgd {
    fn round(&mut self, problem: &mut P, stream: &mut Stream, _: usize) -> Result<RoundEnd> {
        let count = problem.draw_epoch(stream)?;
        let steps_done = problem.work_done().steps;
        let (averaging, average) =
            self.average.as_ref().map(|(averaging, average)| (*averaging, average)).unzip();
        let step_at = |index: usize| {
            let t = steps_done + 1 + index as u64;
            let averaging_weight = averaging.map_or(0.0, |averaging| averaging.weight_at(t) as f32);
            GradientStep {
                averaging_weight,
                ..GradientStep::new(self.step_size * self.schedule.factor(t))
            }
        };
        let buffers = StepBuffers { average, ..StepBuffers::new(&self.x, &self.batch_gradient) };
        GradientStep::run(problem, stream, count, Derivatives::Plain, buffers, step_at)
            .map(|()| RoundEnd::Complete)
    }

    fn point(&self) -> &Buffer {
        self.average.as_ref().map_or(&self.x, |(_, average)| average)
    }

    fn waits_for_checks(&self, _: &P) -> bool {
        false
    }

    fn state(&self, _: &P) -> State {
        state(&[("x", &self.x)], &[("mean", self.average.as_ref().map(|(_, average)| average))])
    }

    fn save_or_restore(&mut self, _: &mut P, checkpointer: &mut Checkpointer<'_>) -> Result<()> {
        checkpointer.value("eta", &mut self.step_size)
    }

    fn halve_step(&mut self, _: &P) -> Result<()> {
        self.step_size /= 2.0;
        Ok(())
    }
}
