//! Consensus ADMM (Boyd et al. 2011, §7), over-relaxed, in the metric of each rank's own Hessian.
//!
//! In a step, each rank minimises the loss of its own rows plus a consensus term about z. One exchange then moves
//! z under the penalty. With that metric every direction converges alike, even if the ranks' rows differ.

use nalgebra::DMatrix;

use super::z_update::ZUpdate;
use crate::device::{Buffer, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::{LinearObjective, MAX_HESSIAN_WIDTH};
use crate::objective::{Certifiable, Smooth};
use crate::ranks::RowPartition;
use crate::solvers::batch::{Lbfgs, Resumable};
use crate::solvers::spec::{Manual, OnLinear, SolverSpec};
use crate::storage::Checkpointer;
use crate::vector::{InverseRoot, State, state};
use crate::{Error, Result};

pub(crate) static CONSENSUS_ADMM: SolverSpec = SolverSpec {
    name: "consensus-admm",
    manual: Manual {
        source: "Boyd et al. 2011",
        memory: "as `lbfgs`, up to 1,024 features",
        rate: "1/t; linear with a ridge",
    },
    streams: true,
    memory_needs: Lbfgs::MEMORY_NEEDS,
    check_size: |_, prepared, _| Consensus::check_size(prepared.data.features()),
    linear: OnLinear::FullGradient(|_, problem, stream, x| {
        Ok(Box::new(Consensus::new(problem, stream, x)?))
    }),
    ..SolverSpec::DEFAULT
};

const RELAXATION: f64 = 1.6;
/// The most steps between checks. The first rounds are shorter, since the Hessian soon changes.
const CHECK_EVERY: usize = 8;

pub(crate) struct Consensus {
    z: Buffer,
    /// This rank's multipliers.
    y: Buffer,

    metric_point: Buffer,
    metric: Option<Metric>,
    rounds: usize,
}

struct Metric {
    /// The Hessian of this rank's loss.
    local_hessian: DMatrix<f64>,
    /// The preconditioner of this rank's subproblem, whose Hessian is about twice `local_hessian`.
    inverse: InverseRoot,
    z_update: ZUpdate,
}

impl Consensus {
    pub fn check_size(features: usize) -> Result<()> {
        let max_features = MAX_HESSIAN_WIDTH - 4;
        let message = format!(
            "consensus-admm takes up to {max_features} features, not {features}: use lbfgs or fista"
        );
        (features <= max_features).then_some(()).ok_or(Error::Limit(message))
    }

    pub fn new(problem: &LinearObjective<'_>, stream: &mut Stream, z: Buffer) -> Result<Self> {
        let [y, metric_point] = problem.space().vectors()?;
        stream.copy(&z, &metric_point)?;
        Ok(Self { z, y, metric_point, metric: None, rounds: 0 })
    }

    fn take_metric(
        &self,
        problem: &mut LinearObjective<'_>,
        stream: &mut Stream,
    ) -> Result<Metric> {
        problem.set_point(stream, &self.metric_point)?;
        let mut local_hessian = problem.local_hessian(stream)?;
        // What is added outweighs the rounding of `f32` sums.
        local_hessian.set_diagonal(
            &local_hessian
                .diagonal()
                .map(|entry| if entry > 1e-30 { 1.00001 * entry } else { 1.0 }),
        );
        problem.set_consensus_term(stream, &local_hessian, &self.z, &self.y)?;
        let mut total_hessian = local_hessian.clone();
        problem.design.ranks().sum_f64(total_hessian.as_mut_slice())?;
        let inverse = InverseRoot::new(&problem.design.device, stream, 2.0 * &local_hessian)?;
        Ok(Metric {
            local_hessian,
            inverse,
            z_update: ZUpdate::new(total_hessian, problem.penalty, problem.design.features)?,
        })
    }

    /// Moves the consensus and the multipliers, given this rank's minimiser `x`.
    fn update_z_and_y(
        &self,
        metric: &Metric,
        problem: &LinearObjective<'_>,
        stream: &mut Stream,
        x: &Buffer,
    ) -> Result<()> {
        let values = stream.read(&[x.all(), self.z.all(), self.y.all()])?.wait()?;
        let (classes, width) = (problem.design.classes, problem.design.width());
        let [x, z, y] = std::array::from_fn(|index| {
            let part = &values[index * x.len()..][..x.len()];
            DMatrix::from_column_slice(classes, width, part).cast::<f64>()
        });
        let relaxed_y = y + RELAXATION * (x - &z) * &metric.local_hessian;
        let mut total_y = relaxed_y.clone();
        problem.design.ranks().sum_f64(total_y.as_mut_slice())?;
        let mut next = Vec::from_iter(metric.z_update.solve(&z, total_y).iter().map(|&z| z as f32));
        problem.clamp_to_bounds(&mut next);
        let z_change = DMatrix::from_column_slice(classes, width, &next).cast::<f64>() - z;
        let y = (relaxed_y - z_change * &metric.local_hessian).cast::<f32>();
        stream.write(self.z.all(), &next)?;
        stream.write(self.y.all(), y.as_slice())
    }
}

impl<'a> Method<LinearObjective<'a>> for Consensus {
    fn min_passes(&self) -> usize {
        Lbfgs::CHECK_EVERY
    }

    fn round(
        &mut self,
        problem: &mut LinearObjective<'a>,
        stream: &mut Stream,
        max_epochs: usize,
    ) -> Result<RoundEnd> {
        if self.rounds.is_power_of_two() || self.rounds == 3 {
            stream.copy(&self.z, &self.metric_point)?;
            self.metric = None;
        }
        let metric = self.metric.take().map_or_else(|| self.take_metric(problem, stream), Ok)?;
        let [x] = problem.space().vectors()?;
        let mut local =
            Lbfgs::new(problem, stream, x.clone())?.preconditioned(metric.inverse.clone());
        for _ in 0..CHECK_EVERY.min(2 << self.rounds.min(8)) {
            let steps = problem.work_done().steps;
            if problem.work_done().epochs + Lbfgs::CHECK_EVERY > max_epochs {
                return Ok(RoundEnd::Truncated);
            }
            stream.copy(&self.z, &x)?;
            local.resume(problem, stream)?;
            local.round(problem, stream, max_epochs)?;
            self.update_z_and_y(&metric, problem, stream, &x)?;
            problem.work_done().steps = steps + 1;
        }
        self.metric = Some(metric);
        self.rounds += 1;
        Ok(RoundEnd::Complete)
    }

    fn point(&self) -> &Buffer {
        &self.z
    }

    fn state(&self, _: &LinearObjective<'a>) -> State {
        state(&[("z", &self.z), ("anchor", &self.metric_point)], &[])
    }

    fn save_or_restore(
        &mut self,
        problem: &mut LinearObjective<'a>,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("rounds", &mut self.rounds)?;
        checkpointer.partitioned_buffer(
            "y",
            &RowPartition::one_row_per_rank(problem.design.ranks()),
            &self.y,
        )
    }
}
