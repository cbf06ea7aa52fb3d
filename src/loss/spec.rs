//! What the rest of the crate knows of a loss.

use super::Loss;
use crate::bounds::Bounds;
use crate::device::{LossKernel, MarginKernel};
use crate::{Dataset, Error, Result};

/// A row of the registry of losses.
///
/// A linear model's loss is a function ℓ of a row's margins z. In a regression the margin is the error.
pub(crate) struct LossSpec {
    pub name: &'static str,
    /// The formula as the manual prints it.
    pub formula: &'static str,
    pub predicts: Predicts,
    /// Whether it is a negative log-likelihood, so that its scores are log-odds.
    pub is_likelihood: bool,
    /// A bound on its second derivative, if it is smooth. Under a log link there is none, and this is its value at an error
    /// of zero, for a label of 1.
    pub smoothness: Option<f64>,
    /// A bound on the size of its derivative, which may be infinite. Any parameter has its default value.
    pub max_derivative: f64,
    /// The least and the greatest derivative of a regression loss, if they are not ±`max_derivative`.
    pub derivative_range: Option<fn(label: f64, parameter: f64) -> [f64; 2]>,
    pub link: Link,
    pub parameter: Option<LossParameter>,
    /// A linear model's kernel.
    pub margin_kernel: Option<fn(parameter: f32) -> MarginKernel>,
    /// A network's kernel, for scores and targets that are given in multiples of `unit`.
    pub network_kernel: Option<fn(unit: f64) -> LossKernel>,
    /// A row's term of the certificate, for its dual variables `alpha`. It first moves them into the conjugate's domain,
    /// which rounding may have left. A loss that is no function of the margins has none.
    pub row_gap: Option<RowGapFn>,
}

impl LossSpec {
    /// What most losses have. A row gives at least its name, its formula and a kernel.
    pub(super) const DEFAULT: Self = Self {
        name: "",
        formula: "",
        predicts: Predicts::Values,
        is_likelihood: false,
        smoothness: None,
        max_derivative: f64::INFINITY,
        derivative_range: None,
        link: Link::Identity,
        parameter: None,
        margin_kernel: None,
        network_kernel: None,
        row_gap: None,
    };
}

type RowGapFn = fn(z: &[f64], label: f64, alpha: &[f64], parameter: f64) -> RowGap;

/// How a regression's score relates to the value that it predicts.
#[derive(Clone, Copy)]
pub(crate) enum Link {
    Identity,
    /// The score is the value's logarithm. A row's margin is its score less the logarithm of its target, unless that is zero.
    Log {
        takes_zero: bool,
        /// A row's label, from its target: the loss's curvature where the row is fitted exactly.
        label: fn(target: f64) -> f64,
    },
}

/// A number that shapes a linear model's loss.
#[derive(Clone, Copy)]
pub(crate) struct LossParameter {
    pub name: &'static str,
    pub default: f64,
    pub bounds: Bounds,
}

/// What a loss's scores stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Predicts {
    /// Each score is a predicted value.
    Values,
    /// One score is positive for the later of two classes. The label is ±1.
    TwoClasses,
    /// Each class has a score. The label is the class's index.
    Classes,
    /// Each score is the log-odds of a label, of which a row may have any number. The targets lie in 0 to 1.
    Labels,
}

/// A row's loss ℓ(z), and its Fenchel-Young gap ℓ(z) + ℓ*(α) − α·z, which is zero where α is ℓ′(z).
#[derive(Clone, Copy)]
pub(crate) struct RowGap {
    pub loss: f64,
    pub gap: f64,
}

impl RowGap {
    /// `dual_part` is ℓ*(α) − α·z.
    pub(super) fn new(loss: f64, dual_part: f64) -> Self {
        Self { loss, gap: loss + dual_part }
    }
}

/// p·ln p, which is 0 at 0.
pub(super) fn x_ln_x(p: f64) -> f64 {
    if p > 0.0 { p * p.ln() } else { 0.0 }
}

impl Loss {
    /// Whether this loss is for classes rather than values.
    pub fn takes_classes(self) -> bool {
        match self.spec().predicts {
            Predicts::TwoClasses | Predicts::Classes => true,
            Predicts::Values | Predicts::Labels => false,
        }
    }

    /// Whether it is a likelihood, so that its scores are log-odds.
    pub fn gives_probabilities(self) -> bool {
        self.spec().is_likelihood
    }

    /// Whether each class has a score of its own.
    pub(crate) fn is_multiclass(self) -> bool {
        self.spec().predicts == Predicts::Classes
    }

    pub(crate) fn is_smooth(self) -> bool {
        self.spec().smoothness.is_some()
    }

    /// Whether it is a regression loss whose derivative stops growing at large errors.
    pub(crate) fn is_robust(self) -> bool {
        !self.takes_classes() && self.spec().max_derivative.is_finite()
    }

    /// Whether its scores are the logarithms of the values that it predicts. Its curvature then has no bound.
    pub(crate) fn has_log_link(self) -> bool {
        matches!(self.spec().link, Link::Log { .. })
    }

    /// Fails with the reason unless it can take this value as a target.
    pub(crate) fn check_target(self, value: f64) -> Result<(), String> {
        let wanted = match self.spec().link {
            Link::Log { takes_zero: true, .. } if value < 0.0 => "0 or more",
            Link::Log { takes_zero: false, .. } if value <= 0.0 => "above 0",
            Link::Log { .. } | Link::Identity => return Ok(()),
        };
        Err(format!("the target is {value}, and under the {self} loss must be {wanted}"))
    }

    /// The losses that a linear model can be fitted with.
    pub(crate) fn for_linear_models() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|loss| loss.spec().margin_kernel.is_some())
    }

    /// Whether it is a function of the errors alone, so that targets may be shifted and scaled.
    pub(crate) fn is_of_errors(self) -> bool {
        self.spec().predicts == Predicts::Values
            && self.spec().row_gap.is_some()
            && !self.has_log_link()
    }

    /// Whether a network's Hessian can be taken under it.
    pub(crate) fn has_network_curvature(self) -> bool {
        self.spec().network_kernel.is_some_and(|kernel| kernel(1.0).curvature.is_some())
    }

    /// The losses that a network can be trained with.
    pub(crate) fn for_networks() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|loss| loss.spec().network_kernel.is_some())
    }

    /// A network's kernel, for scores and targets that are given in multiples of `unit`.
    pub(crate) fn network_kernel(self, unit: f64) -> LossKernel {
        self.spec().network_kernel.expect("a network refuses other losses")(unit)
    }

    /// The classes of a model with so many outputs: `Some(0)` for a regression, and `None` if the loss cannot have them.
    pub(crate) fn classes_for(self, outputs: usize) -> Option<usize> {
        match self.spec().predicts {
            Predicts::Values | Predicts::Labels => Some(0),
            Predicts::TwoClasses => (outputs == 1).then_some(2),
            Predicts::Classes => (outputs >= 2).then_some(outputs),
        }
    }

    pub(crate) fn check_suits(self, data: &Dataset) -> Result<()> {
        match data.labels() {
            labels if self.takes_classes() != labels.is_some() => {
                let kind = if labels.is_some() { "classes" } else { "values" };
                Err(Error::setting("loss", format!("{self} does not suit a data set of {kind}")))
            }
            Some([only]) => Err(Error::Data(format!(
                "every row has the label {only:?}: two classes are needed"
            ))),
            _ if self.spec().predicts == Predicts::Labels => data.check_multi_label(),
            _ if self.has_log_link() => data.check_targets(|value| self.check_target(value)),
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.spec().name)
    }
}

impl std::str::FromStr for Loss {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        crate::bounds::parse_choice("loss", name, Self::ALL)
    }
}
