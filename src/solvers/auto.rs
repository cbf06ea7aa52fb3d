//! The automatic choice of a solver.
//!
//! The default is the first preferred solver that takes the problem: see [`choice`](super::choice). L-BFGS gives way
//! only to Newton-CG, for lack of memory: its passes read the rows in order, and a stochastic method's do not. FISTA
//! gives way to the working-set solver on a penalty that makes weights zero, if all rows are on one device. Otherwise it gives
//! way to Katyusha on many sparse rows that the ridge conditions well, and to the method of multipliers on few columns that
//! are nearly collinear. `docs/performance.md` has the times.

use super::Solver;
use super::batch::Lbfgs;
use super::batch::fista::FISTA;
use super::batch::lbfgs::LBFGS;
use super::batch::multiplier::MULTIPLIER;
use super::batch::newton_cg::NEWTON_CG;
use super::choice::Choice;
use super::spec::SolverSpec;
use super::variance_reduced::katyusha::KATYUSHA;
use super::working_set::WORKING_SET;
use crate::device::HostMatrix;
use crate::linear::{MAX_HESSIAN_WIDTH, MAX_SPARSE_GRAM_WIDTH, ProblemData};
use crate::{Dataset, Device, Result};

pub(crate) static AUTO: SolverSpec = SolverSpec {
    name: "auto",
    streams: true,
    memory_needs: Lbfgs::MEMORY_NEEDS,
    ..SolverSpec::DEFAULT
};

/// For Katyusha, the largest smoothness of one row, in units of the ridge times the rows.
const MAX_CONDITION: f64 = 4.0;
/// With so many rows for each feature, they condition a lasso about as a ridge of 1/rows would.
const LASSO_ROWS_PER_FEATURE: usize = 8;
/// Katyusha's first passes are slower than FISTA's, so a run must be allowed this many.
const MIN_KATYUSHA_EPOCHS: usize = 100;
/// A column whose deviation is this many times 1, or the median column's, is taken to be unscaled.
const UNSCALED_RATIO: f64 = 100.0;
/// With so many rows for each feature, a Hessian costs little beside the passes that it saves.
const HESSIAN_ROWS_PER_FEATURE: usize = 32;

/// What the choice depends on, besides the loss and the penalty.
pub(super) struct AutoChoice<'a> {
    pub device: &'a Device,
    /// The data as the caller gave it.
    pub data: &'a Dataset,
    pub prepared: &'a ProblemData,
    pub may_stream: bool,
    pub is_warm_start: bool,
}

impl AutoChoice<'_> {
    /// The `default` and its alternatives, best first. The later ones are those that another device might have put
    /// first. `resolve` fits a solver to the problem.
    pub fn candidates(
        &self,
        default: &Choice,
        resolve: impl Fn(&Solver) -> Result<Choice>,
    ) -> Result<Vec<Choice>> {
        let with_method =
            |spec| Choice { solver: default.solver.with_method(spec), ..default.clone() };
        let mut candidates = vec![default.clone()];
        let mut add = |choice, is_best| {
            candidates.insert(if is_best { 0 } else { candidates.len() }, choice);
        };
        if self.suits_katyusha(default) {
            add(with_method(&KATYUSHA), !self.may_stream && self.reads_outweigh_step_overhead());
        }
        // A split penalty has limits of its own, past which FISTA remains.
        if self.suits_multipliers(default)
            && let Ok(multiplier) = resolve(&default.solver.with_method(&MULTIPLIER))
        {
            add(multiplier, self.has_memory_for(&MULTIPLIER)?);
        }
        if self.suits_working_set(default)
            && let Ok(working_set) = resolve(&default.solver.with_method(&WORKING_SET))
        {
            add(working_set, !self.may_stream && self.holds_likely_support(default));
        }
        if *default.solver.spec == LBFGS {
            add(with_method(&NEWTON_CG), !self.has_memory_for(&LBFGS)?);
        }
        Ok(candidates)
    }

    /// Whether the loss is smooth, and the penalty makes weights zero.
    fn suits_working_set(&self, default: &Choice) -> bool {
        let Choice { solver, penalty, .. } = default;
        *solver.spec != WORKING_SET && (penalty.l1 > 0.0 || penalty.is_grouped())
    }

    /// Whether one working set is likely to hold all weights that are not zero. On a GPU its size is limited, and a model of
    /// sparse rows often has thousands.
    fn holds_likely_support(&self, default: &Choice) -> bool {
        let data = &self.prepared.data;
        let is_lasso = default.penalty.l2 == 0.0 && !default.penalty.is_grouped();
        let max_features =
            if is_lasso { data.features().min(data.rows()) } else { data.features() };
        !self.device.limits().is_queued
            || matches!(data.matrix, HostMatrix::Dense(_))
            || max_features * self.prepared.classes() <= 2 * MAX_SPARSE_GRAM_WIDTH
    }

    /// Whether the solver's vectors take at most half of the budget, on every rank.
    fn has_memory_for(&self, spec: &SolverSpec) -> Result<bool> {
        let values = spec.memory_needs.vectors * self.prepared.point_len();
        self.data.ranks().all_true(self.device.fits_budget(2 * values))
    }

    /// Whether the columns are few enough for a Hessian, and likely to be nearly collinear with no ridge to make up for
    /// it. The method of multipliers has the Hessian, where FISTA has only its diagonal. That holds for raw measurements,
    /// which are too large for the ridge, and for a lasso on the indicators of a few categories.
    fn suits_multipliers(&self, default: &Choice) -> bool {
        let Choice { solver, penalty, .. } = default;
        let data = &self.prepared.data;
        if *solver.spec != FISTA || penalty.is_bounded() || data.features() >= MAX_HESSIAN_WIDTH {
            return false;
        }
        let mut deviations = data.statistics.deviation.to_vec();
        deviations.retain(|&deviation| deviation > 0.0);
        deviations.sort_by(f64::total_cmp);
        let are_unscaled = deviations.last().is_some_and(|&largest| {
            largest > 1.0 && largest > UNSCALED_RATIO * deviations[deviations.len() / 2].min(1.0)
        });
        let are_indicators = matches!(data.matrix, HostMatrix::Sparse(_))
            && data.rows() >= HESSIAN_ROWS_PER_FEATURE * data.features();
        are_unscaled || are_indicators && penalty.l2 == 0.0 && !penalty.is_grouped()
    }

    /// Whether the default is FISTA, and Katyusha would take far fewer passes.
    fn suits_katyusha(&self, default: &Choice) -> bool {
        let Choice { solver, penalty, .. } = default;
        let ProblemData { data, loss, class_weights, .. } = self.prepared;
        let HostMatrix::Sparse(matrix) = &data.matrix else { return false };
        if *solver.spec != FISTA || self.is_warm_start || !self.data.ranks().is_single_rank() {
            return false;
        }
        let is_plain = !(penalty.is_bounded() || penalty.is_grouped() || data.weights.is_some())
            && class_weights.iter().all(|&weight| weight == 1.0);
        let has_default_settings =
            solver.step_size.is_none() && solver.batch.is_none() && solver.precondition.is_none();
        let is_tall_lasso =
            penalty.l2 == 0.0 && data.rows() >= LASSO_ROWS_PER_FEATURE * data.features();
        let curvature = if is_tall_lasso { 1.0 } else { penalty.l2 * data.rows() as f64 };
        let max_squared_norm = MAX_CONDITION * curvature / loss.spec().smoothness.unwrap_or(1.0);
        let squared_norm =
            |row: u32| matrix.row(row as usize).map(|(_, x)| f64::from(x * x)).sum::<f64>();
        is_plain
            && has_default_settings
            && solver.planned_epochs() >= MIN_KATYUSHA_EPOCHS
            && data.row_indices.iter().all(|&row| squared_norm(row) <= max_squared_norm)
    }

    /// Whether a read of the rows costs this device enough to repay Katyusha's many more steps.
    fn reads_outweigh_step_overhead(&self) -> bool {
        let cost_model = self.device.limits().cost_model;
        let stored_rows = self.data.statistics.stored_rows.iter().flatten();
        let entries: u64 = stored_rows.map(|&rows| u64::from(rows)).sum();
        entries * cost_model.sparse_read >= 4 * cost_model.iteration_overhead
    }
}
