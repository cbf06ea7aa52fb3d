//! A point, with the evidence of how near it is to the minimum.

use crate::Result;
use crate::splitting::{Residuals, SplitVariables};
use crate::storage::Checkpointer;

/// Below this fraction of the null loss, the rounding of the margins is not small beside the objective.
pub(crate) const NEARLY_EXACT_FIT: f64 = 1e-6;

/// The result of checking a point, in host memory.
#[derive(Clone)]
pub(crate) struct Certificate {
    pub point: Vec<f32>,
    /// The mean of a linear model's rows times their dual variables, unless its penalty is split. No checkpoint holds it.
    pub loss_gradient: Vec<f64>,
    /// The mean loss plus the penalty. It is NaN if anything in the check was not finite.
    pub objective: f64,
    /// What the tolerance is compared with: the relative duality gap, or else the gradient's relative size.
    pub optimality: f64,
    /// Whether `optimality` is a duality gap, and so bounds the suboptimality, up to a statistical
    /// allowance for `f32` rounding.
    pub is_gap: bool,
    /// The part of `optimality` that is due to inexact Lagrange multipliers, of the hinge or of a split penalty.
    pub multiplier_gap: f64,
    /// The part of `objective` that is due to a split penalty's inexact multipliers. Under a strong penalty it is large
    /// even near the minimum, until the point is polished.
    pub multiplier_objective: f64,
    /// Whether the point may break a constraint, so that a low objective proves nothing.
    pub may_be_infeasible: bool,
    /// If the penalty is split: the multipliers and the split variable that the point was checked with.
    pub split: Option<SplitVariables>,
    /// If a linear model's penalty is split: the rows' dual variables that the point was checked with.
    pub dual_variables: Vec<f32>,
    /// If the penalty is split: ADMM's primal and dual residuals.
    pub residuals: Option<Residuals>,
}

impl Certificate {
    pub fn is_better_than(&self, other: &Self) -> bool {
        if self.may_be_infeasible {
            self.optimality < other.optimality
        } else {
            self.objective < other.objective
        }
    }

    /// All certificates of a run have one shape, so a saved one can be restored into any of them.
    pub fn save_or_restore(&mut self, checkpointer: &mut Checkpointer<'_>) -> Result<()> {
        checkpointer.slice("point", &mut self.point)?;
        checkpointer.per_row_slice("slopes", &mut self.dual_variables)?;
        checkpointer.value("objective", &mut self.objective)?;
        checkpointer.value("distance", &mut self.optimality)?;
        if checkpointer.has_optional("certified", self.is_gap) {
            checkpointer.value("certified", &mut self.is_gap)?;
        }
        checkpointer.value("slack", &mut self.multiplier_gap)?;
        checkpointer.value("owed", &mut self.multiplier_objective)?;
        checkpointer.value("residuals", &mut self.residuals)?;
        let Some(split) = &mut self.split else { return Ok(()) };
        checkpointer.slice("beta", &mut split.multipliers)?;
        checkpointer.slice("y", &mut split.y)?;
        checkpointer.value("rho", &mut split.rho)
    }
}

/// The result of [refining](super::Certifiable::refine) a certificate.
pub(crate) enum Refinement {
    /// The point meets the tolerance, as this tighter certificate shows.
    Met(Box<Certificate>),
    /// The point does not seem to meet the tolerance.
    Unmet,
    /// Refining tells nothing about this point.
    Unknown,
}
