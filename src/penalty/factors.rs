//! A factor on each feature's L1 and L2 penalties.

use super::{Penalty, PenaltyForm, PenaltySpec};
use crate::{Error, Result};

pub(super) static SPEC: PenaltySpec = PenaltySpec {
    name: "penalty factors",
    usage: "`--penalty-factor`",
    formula: "Σ factorⱼ·(l1|wⱼ| + (l2/2)wⱼ²)",
    form: PenaltyForm::PerFeature,
};

impl Penalty {
    pub fn has_factors(&self) -> bool {
        !self.factors.is_empty()
    }

    /// The factor of the penalised weight at `index`.
    #[inline]
    pub fn factor(&self, index: usize, classes: usize) -> f64 {
        if self.has_factors() { self.factors[index / classes] } else { 1.0 }
    }

    /// The L2 penalty on a column, which is zero past the `features`.
    pub fn ridge_of(&self, column: usize, features: usize) -> f64 {
        if column < features { self.l2 * self.factor(column, 1) } else { 0.0 }
    }

    pub(super) fn check_factors(&self, features: usize) -> Result<()> {
        let refuse = |reason: String| Err(Error::setting("penalty factors", reason));
        if self.has_factors() && self.factors.len() != features {
            return refuse(format!("there are {}, for {features} features", self.factors.len()));
        }
        match self.factors.iter().position(|factor| !(0.0..=f32::MAX.into()).contains(factor)) {
            Some(feature) => refuse(format!(
                "that of feature {feature} (counting from 0) is {}, and must be finite and at least 0",
                self.factors[feature]
            )),
            None => Ok(()),
        }
    }
}
