//! Finito (Defazio, Domke and Caetano 2014). The batches are fixed, and each stores the point φ at which its gradient
//! was last taken. A step on batch j is
//!
//! ```text
//! φⱼ ← x
//! x  ← prox(mean of φ − mean_gradient / proximal_strength)
//! ```

use super::{refresh_mean_gradient, state_with_table};
use crate::device::op::Op;
use crate::device::{Buffer, MapContext, MapFormula, PORTABLE_BINDING_WORDS, Source, Span, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::{MiniBatchObjective, ProblemData};
use crate::objective::{Certifiable, DerivativeMode, RowSteps, Stochastic};
use crate::solvers::job::Job;
use crate::solvers::spec::{BatchPolicy, Manual, OnLinear, SolverSpec};
use crate::storage::Checkpointer;
use crate::vector::State;
use crate::{Error, Result, Sampling, Solver};

pub(crate) static FINITO: SolverSpec = SolverSpec {
    name: "finito",
    manual: Manual {
        source: "Defazio, Domke and Caetano 2014",
        memory: "n + Kd, up to 1 GiB",
        rate: "1, if n > 2κ",
    },
    check_size: |solver, prepared, _| Finito::check_size(solver, prepared, "saga"),
    linear: OnLinear::Stochastic(Finito::BATCHES, |job, problem, _, x| {
        Ok(Box::new(Finito::new(job, problem, x)?))
    }),
    ..SolverSpec::DEFAULT
};

/// The most values in all the batches' points: 1 GiB.
const MAX_POINT_VALUES: usize = 1 << 28;

pub(crate) struct Finito {
    x: Buffer,
    batch_gradient: Buffer,
    mean_gradient: Buffer,
    /// Each batch's point φ, several to a buffer.
    points: Vec<Buffer>,
    points_per_buffer: usize,
    /// x less the mean of the points. The mean itself would stop moving in `f32`, since its steps are so short.
    offset: Buffer,
    step_size: f64,
    /// Whether the table of loss derivatives is yet to be filled at the starting point.
    needs_table: bool,
    /// Whether every batch's point is yet to be set to x.
    needs_points: bool,
}

impl Finito {
    pub const BATCHES: BatchPolicy = BatchPolicy {
        samplings: &[Sampling::WithReplacement, Sampling::WithoutReplacement],
        are_fixed: true,
        ..BatchPolicy::DEFAULT
    };

    /// The smallest batch size at which the batches' points fit, for `len` weights.
    pub fn min_batch(rows: usize, len: usize) -> usize {
        rows.div_ceil((MAX_POINT_VALUES / len).max(1))
    }

    /// Refuses a batch size that was set too low, and suggests the `other` solver.
    pub fn check_size(solver: &Solver, prepared: &ProblemData, other: &str) -> Result<()> {
        let Some(batch) = solver.batch else { return Ok(()) };
        let rows = prepared.data.rows();
        let len = prepared.point_len();
        let min_batch = Self::min_batch(rows, len);
        if batch >= min_batch {
            return Ok(());
        }
        let name = solver.name;
        let batches = rows.div_ceil(batch);
        let size = 4.0 * batches as f64 * len as f64 / f64::from(1 << 30);
        Err(Error::Limit(format!(
            "{name} keeps the {len} weights once for each of its {batches} batches, which is \
             {size:.1} GiB, past its limit of 1 GiB: take a batch of at least {min_batch}, or {other}"
        )))
    }

    pub fn new(job: &Job<'_>, problem: &MiniBatchObjective<'_>, x: Buffer) -> Result<Self> {
        let space = problem.space();
        let batches = problem.constants.batches_per_epoch().round() as usize;
        let points_per_buffer =
            (space.device.limits().max_binding_words.min(PORTABLE_BINDING_WORDS) / space.len)
                .max(1);
        let alloc =
            |first: usize| space.device.alloc(points_per_buffer.min(batches - first) * space.len);
        let points = (0..batches).step_by(points_per_buffer).map(alloc).collect::<Result<_>>()?;
        let [batch_gradient, mean_gradient, offset] = space.vectors()?;
        Ok(Self {
            x,
            batch_gradient,
            mean_gradient,
            points,
            points_per_buffer,
            offset,
            step_size: job.step_size(&problem.constants),
            needs_table: job.is_warm_start(),
            needs_points: true,
        })
    }

    fn point_of(&self, batch: usize) -> Span<'_> {
        let start = batch % self.points_per_buffer * self.x.len();
        self.points[batch / self.points_per_buffer].span(start..start + self.x.len())
    }
}

impl Method<MiniBatchObjective<'_>> for Finito {
    fn round(
        &mut self,
        problem: &mut MiniBatchObjective<'_>,
        stream: &mut Stream,
        _: usize,
    ) -> Result<RoundEnd> {
        if std::mem::take(&mut self.needs_table) {
            return problem
                .snapshot(stream, &self.x, &self.mean_gradient)
                .map(|()| RoundEnd::Complete);
        }
        let batches = problem.draw_epoch(stream)?;
        if std::mem::take(&mut self.needs_points) {
            let copy = |batch| Op::Copy { from: self.x.all(), to: self.point_of(batch) };
            (0..batches).try_for_each(|batch| stream.record(copy(batch)))?;
            stream.record(Op::Clear(self.offset.all()))?;
        }
        let Self { x, batch_gradient, mean_gradient, offset, .. } = &*self;
        let coupling = problem.coupling();
        let step = FinitoStep {
            batch_share: (batches as f32).recip(),
            proximal_strength: (2.0 / (batches as f64 * self.step_size)) as f32,
            coupling_curvature: coupling.map_or(0.0, |coupling| coupling.curvature() as f32),
        };
        for index in 0..batches {
            problem.sum_batch(
                stream,
                index,
                x,
                problem.loss_derivatives(DerivativeMode::RelativeAndStore),
                batch_gradient,
            )?;
            let vectors = bind!(FinitoVectors {
                x,
                batch_gradient,
                mean_gradient,
                preconditioner: problem.preconditioner(),
                batch_point: self.point_of(problem.block_index(index)),
                offset
            });
            let map = problem.with_batch_gradient(problem.space().map(step, vectors));
            stream.record(Op::Map(coupling.map_or(map, |coupling| coupling.with_gradient(map))))?;
            coupling.map_or(Ok(()), |coupling| coupling.update_multipliers(stream, x, 0.0))?;
        }
        problem.work_done().steps += batches as u64;
        refresh_mean_gradient(problem, stream, mean_gradient)?;
        Ok(RoundEnd::Complete)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn waits_for_checks(&self, _: &MiniBatchObjective<'_>) -> bool {
        false
    }

    /// The batches' points are too many to copy at each best round, so after going back they start afresh.
    fn state(&self, problem: &MiniBatchObjective<'_>) -> State {
        state_with_table(problem, &self.x, &self.mean_gradient)
    }

    fn save_or_restore(
        &mut self,
        _: &mut MiniBatchObjective<'_>,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("eta", &mut self.step_size)?;
        checkpointer.value("warm", &mut self.needs_table)?;
        checkpointer.value("scattered", &mut self.needs_points)?;
        checkpointer.buffer("lead", &self.offset)?;
        checkpointer.buffers("points", &self.points)
    }

    fn halve_step(&mut self, _: &MiniBatchObjective<'_>) -> Result<()> {
        self.step_size /= 2.0;
        self.needs_points = true;
        Ok(())
    }
}

hyperparameters! {
    /// Stores x as the batch's point, and takes a proximal step from the mean of all batches' points.
    struct FinitoStep {
        batch_share: f32,
        /// The curvature of the term that draws x to that mean.
        proximal_strength: f32,
        coupling_curvature: f32,
    }
}

vectors! {
    struct FinitoVectors {
        x: Weights,
        batch_gradient: BatchGradient,
        mean_gradient: Write,
        preconditioner: Read,
        /// The point at which this batch's gradient was last taken.
        batch_point: Write,
        /// x less the mean of all batches' points.
        offset: Write,
        coupling_gradient: Product,
    }
}

impl MapFormula for FinitoStep {
    const SOURCES: &[Source] = &[wgsl!("solvers/finito")];
    type Vectors = FinitoVectors;
    type Sums = ();

    #[inline(always)]
    fn apply(&self, v: &mut FinitoVectors, context: &mut MapContext<'_>) {
        v.mean_gradient += self.batch_share * v.batch_gradient;
        v.offset -= self.batch_share * (v.x - v.batch_point);
        v.batch_point = v.x;
        let gradient = v.mean_gradient
            + v.coupling_gradient
            + self.proximal_strength * v.offset / v.preconditioner;
        v.x = context
            .prox(
                v.x,
                gradient,
                v.preconditioner / (self.proximal_strength + self.coupling_curvature),
            )
            .x;
        v.offset += v.x - v.batch_point;
    }
}
