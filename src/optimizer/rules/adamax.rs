use bytemuck::{Pod, Zeroable};

use crate::device::math::bias_correction;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule};

/// Adamax (Kingma and Ba 2015), as in PyTorch. State starts at zero.
///
/// ```text
/// g = gradient + λx
/// p = β₁p + (1 − β₁)g
/// u = max(β₂u, |g| + ε)
/// x −= η / (1 − β₁ᵗ) · p / u
/// ```
///
#[doc = example!("Adamax::new(0.1)" => "0.9")]
#[derive(Clone, Copy, Debug)]
pub struct Adamax {
    common: Common,
    betas: (f64, f64),
    eps: f64,
}

impl Adamax {
    /// Adamax at the learning rate η.
    pub fn new(lr: f64) -> Self {
        Self { common: Common::new(lr), betas: (0.9, 0.999), eps: 1e-8 }
    }
}

builder!(Adamax, lr = 2e-3,
    /// Sets (β₁, β₂). The default is (0.9, 0.999).
    betas: (f64, f64),
    /// Sets ε. The default is 1e-8.
    eps: f64,
);

impl From<Adamax> for Rule {
    fn from(rule: Adamax) -> Self {
        let Beta { beta: beta1, rest: rest1, rate: rate1 } = Beta::new(rule.betas.0);
        let hyper = Hyper { beta1, rest1, rate1, beta2: rule.betas.1 as f32, eps: rule.eps as f32 };
        Self::new::<Formula>("adamax", rule.common, hyper).betas(rule.betas).eps(rule.eps)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    beta1: f32,
    rest1: f32,
    rate1: f32,
    beta2: f32,
    eps: f32,
}

struct Formula;

impl RuleFormula for Formula {
    const SOURCE: Source = wgsl!("rules/adamax");
    const MOMENTS: &[&str] = &["exp_avg", "exp_inf"];
    type Hyper = Hyper;
    type Step = f32;

    fn prepare(h: &Hyper, now: &mut Now) -> f32 {
        now.lr / bias_correction(h.rate1, now.t)
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, size: &f32) -> f32 {
        s[0] = h.beta1 * s[0] + h.rest1 * g;
        s[1] = (h.beta2 * s[1]).max(g.abs() + h.eps);
        x - size * (s[0] / s[1])
    }
}
