//! Any rule, as one run-time value.

use super::rules::CATALOGUE;
use crate::bounds::Bounds;
use crate::device::op::Decay;
use crate::device::{RuleFormula, RuleKernel};
use crate::{Error, Result};

/// An update rule with its hyperparameters.
///
/// Each rule's builder, such as [`Adam`](crate::Adam), converts into this, and is accepted wherever
/// this is. Values are checked when an optimizer or a training run is made from it.
#[derive(Clone, Debug)]
pub struct Rule {
    name: &'static str,
    pub(crate) kernel: RuleKernel,
    pub(crate) common: Common,
    pub(crate) decay: Decay,
    /// What defines the rule beyond its name, its rate and its weight decay.
    settings: Vec<(&'static str, f64, Bounds)>,
    conflict: Option<(&'static str, &'static str)>,
}

/// The settings that every rule has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Common {
    pub lr: f64,
    pub weight_decay: f64,
    pub maximize: bool,
}

impl Common {
    pub fn new(lr: f64) -> Self {
        Self { lr, weight_decay: 0.0, maximize: false }
    }
}

impl Rule {
    /// The rule of this name, with its defaults. Letter case does not matter.
    ///
    /// ```
    /// let rule = gradwell::Rule::named("nesterov")?.lr(0.05);
    /// assert_eq!(rule.moments(), ["momentum_buffer"]);
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    pub fn named(name: &str) -> Result<Self> {
        match CATALOGUE.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, make)) => Ok(make()),
            None => {
                let known = Self::names().collect::<Vec<_>>().join(", ");
                Err(Error::setting("optimizer", format!("{name:?} is not one of {known}")))
            }
        }
    }

    /// The names that [`named`](Self::named) takes.
    pub fn names() -> impl Iterator<Item = &'static str> {
        CATALOGUE.iter().map(|(name, _)| *name)
    }

    /// Sets the learning rate.
    #[must_use]
    pub fn lr(mut self, lr: f64) -> Self {
        self.common.lr = lr;
        self
    }

    /// Sets the weight decay, which acts as this rule's builder describes.
    #[must_use]
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.common.weight_decay = weight_decay;
        self
    }

    /// The names of the arrays that the rule keeps for each parameter. They follow PyTorch's.
    pub fn moments(&self) -> &'static [&'static str] {
        self.kernel.moments
    }

    pub(super) fn new<F: RuleFormula>(name: &'static str, common: Common, hyper: F::Hyper) -> Self {
        let kernel = RuleKernel::new::<F>(hyper);
        Self { name, kernel, common, decay: Decay::Coupled, settings: Vec::new(), conflict: None }
            .flag("maximize", common.maximize)
    }

    pub(super) fn setting(mut self, name: &'static str, value: f64, bounds: Bounds) -> Self {
        self.settings.push((name, value, bounds));
        self
    }

    pub(super) fn flag(self, name: &'static str, on: bool) -> Self {
        self.setting(name, f64::from(on), Bounds::Unit)
    }

    pub(super) fn eps(self, eps: f64) -> Self {
        self.setting("eps", eps, Bounds::Positive)
    }

    pub(super) fn betas(self, (beta1, beta2): (f64, f64)) -> Self {
        self.setting("beta1", beta1, Bounds::Fraction).setting("beta2", beta2, Bounds::Fraction)
    }

    pub(super) fn decoupled(mut self, decoupled: bool) -> Self {
        self.decay = if decoupled { Decay::Decoupled } else { Decay::Coupled };
        self.flag("decoupled_weight_decay", decoupled)
    }

    /// Marks the rule invalid unless `holds`.
    pub(super) fn require(mut self, holds: bool, name: &'static str, reason: &'static str) -> Self {
        self.conflict = self.conflict.or((!holds).then_some((name, reason)));
        self
    }

    /// Its name, as [`named`](Self::named) takes it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.settings.iter().map(|&(name, value, _)| (name, value))
    }

    pub(crate) fn check(&self) -> Result<()> {
        Bounds::NonNegative.check("lr", self.common.lr)?;
        Bounds::NonNegative.check("weight_decay", self.common.weight_decay)?;
        self.settings.iter().try_for_each(|&(name, value, bounds)| bounds.check(name, value))?;
        self.conflict.map_or(Ok(()), |(name, reason)| Err(Error::setting(name, reason)))
    }
}

/// The coefficient of an exponential average, in the three forms that rules use. Each is rounded
/// from `f64`: 1 − β in `f32` would be off by 1e-5 for β = 0.999.
pub(super) struct Beta {
    pub beta: f32,
    /// 1 − β.
    pub rest: f32,
    /// −ln β, kept finite for β = 0.
    pub rate: f32,
}

impl Beta {
    pub fn new(beta: f64) -> Self {
        Self { beta: beta as f32, rest: (1.0 - beta) as f32, rate: Self::rate(beta) as f32 }
    }

    pub fn rate(beta: f64) -> f64 {
        (-beta.ln()).min(100.0)
    }
}

/// ε as the term under a square root and the term after it.
pub(super) fn place_eps(eps: f64, inside: bool) -> (f32, f32) {
    if inside { (eps as f32, 0.0) } else { (0.0, eps as f32) }
}
