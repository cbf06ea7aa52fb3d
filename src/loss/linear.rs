//! A linear model's loss, with the value of its parameter.

use super::spec::Link;
use super::{Loss, Predicts, RowGap};
use crate::device::MarginKernel;
use crate::storage::RunIdentity;

#[derive(Clone, Copy, Debug)]
pub(crate) struct LinearLoss {
    pub kind: Loss,
    /// Huber's δ, or the quantile. It is 1 in a loss that has no parameter.
    pub parameter: f64,
}

/// A regression's target, as a kernel takes it.
pub(crate) struct LinkedTarget {
    pub label: f64,
    /// What is subtracted from a score to give the margin.
    pub value: f64,
}

impl From<Loss> for LinearLoss {
    fn from(kind: Loss) -> Self {
        Self { kind, parameter: kind.spec().parameter.map_or(1.0, |parameter| parameter.default) }
    }
}

impl std::ops::Deref for LinearLoss {
    type Target = Loss;

    fn deref(&self) -> &Loss {
        &self.kind
    }
}

impl LinearLoss {
    pub fn margin_kernel(self) -> MarginKernel {
        self.spec().margin_kernel.expect("a linear model refuses other losses")(
            self.parameter as f32,
        )
    }

    pub fn row_gap(self, z: &[f64], label: f64, alpha: &[f64]) -> RowGap {
        self.spec().row_gap.expect("a function of the margins")(z, label, alpha, self.parameter)
    }

    pub fn link_target(self, target: f64) -> LinkedTarget {
        match self.spec().link {
            Link::Identity => LinkedTarget { label: 0.0, value: target },
            Link::Log { label, .. } => LinkedTarget {
                label: label(target),
                value: if target > 0.0 { target.ln() } else { 0.0 },
            },
        }
    }

    /// A regression's loss at one score.
    pub fn of_score(self, score: f64, target: f64) -> f64 {
        let LinkedTarget { label, value } = self.link_target(target);
        self.row_gap(&[score - value], label, &[0.0]).loss
    }

    /// The least and the greatest derivative of a regression loss.
    pub fn derivative_range(self, label: f64) -> [f64; 2] {
        let bound = self.spec().max_derivative;
        self.spec().derivative_range.map_or([-bound, bound], |range| range(label, self.parameter))
    }

    /// Whether a row's dual variables lie in the conjugate's domain. Each may be outside by a millionth of its entry in
    /// `sizes`.
    pub fn is_dual_feasible(self, label: f64, alpha: &[f64], sizes: &[f64]) -> bool {
        let bound = self.spec().max_derivative * (1.0 + 1e-6);
        let allowance = |class: usize| 1e-6 * sizes[class].abs();
        match self.spec().predicts {
            Predicts::Values | Predicts::Labels => {
                let [low, high] = self.derivative_range(label).map(|end| end * (1.0 + 1e-6));
                let allowance = if low == 0.0 { allowance(0) } else { 0.0 };
                (low - allowance..=high).contains(&alpha[0])
            }
            Predicts::TwoClasses => (-allowance(0)..=bound).contains(&(-label * alpha[0])),
            Predicts::Classes => {
                let mut others = (0..alpha.len()).filter(|&class| class != label as usize);
                others.clone().map(|class| alpha[class]).sum::<f64>() <= bound
                    && others.all(|class| alpha[class] >= -allowance(class))
            }
        }
    }

    /// Adds its parameter, unless that is the default.
    pub fn identify_parameter(self, identity: &mut RunIdentity) {
        if let Some(parameter) = self.spec().parameter.filter(|p| p.default != self.parameter) {
            identity.add(parameter.name, self.parameter);
        }
    }
}
