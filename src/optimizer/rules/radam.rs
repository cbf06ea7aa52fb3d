use bytemuck::{Pod, Zeroable};

use crate::device::math::{bias_correction, exp_negative};
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule};

/// Rectified Adam (Liu et al. 2020), as in PyTorch. State starts at zero.
///
/// ```text
/// g = gradient + λx
/// p = β₁p + (1 − β₁)g,   p̂ = p / (1 − β₁ᵗ)
/// v = β₂v + (1 − β₂)g²
/// ρ∞ = 2 / (1 − β₂) − 1,   ρ = ρ∞ − 2tβ₂ᵗ / (1 − β₂ᵗ)
/// if ρ ≤ 5:  x −= ηp̂
/// else:      x −= ηp̂ · √((ρ − 4)(ρ − 2)ρ∞ / ((ρ∞ − 4)(ρ∞ − 2)ρ)) · √(1 − β₂ᵗ) / (√v + ε)
/// ```
///
/// The paper switches at ρ = 4.
///
#[doc = example!("RAdam::new(0.1)" => "0.8")]
#[derive(Clone, Copy, Debug)]
pub struct RAdam {
    common: Common,
    betas: (f64, f64),
    eps: f64,
    decoupled_weight_decay: bool,
}

impl RAdam {
    /// RAdam at the learning rate η.
    pub fn new(lr: f64) -> Self {
        let common = Common::new(lr);
        Self { common, betas: (0.9, 0.999), eps: 1e-8, decoupled_weight_decay: false }
    }
}

builder!(RAdam, lr = 1e-3,
    /// Sets (β₁, β₂). The default is (0.9, 0.999).
    betas: (f64, f64),
    /// Sets ε. The default is 1e-8.
    eps: f64,
    /// Decays the weights as [`AdamW`](crate::AdamW) does.
    decoupled_weight_decay: bool,
);

impl From<RAdam> for Rule {
    fn from(rule: RAdam) -> Self {
        let Beta { beta: beta1, rest: rest1, rate: rate1 } = Beta::new(rule.betas.0);
        let Beta { beta: beta2, rest: rest2, rate: rate2 } = Beta::new(rule.betas.1);
        let rho_zero = (2.0 / (1.0 - rule.betas.1) - 1.0 - 2.0 / Beta::rate(rule.betas.1)) as f32;
        let eps = rule.eps as f32;
        let hyper = Hyper { beta1, rest1, rate1, beta2, rest2, rate2, rho_zero, eps };
        Self::new::<Formula>("radam", rule.common, hyper)
            .betas(rule.betas)
            .eps(rule.eps)
            .decoupled(rule.decoupled_weight_decay)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    beta1: f32,
    rest1: f32,
    rate1: f32,
    beta2: f32,
    rest2: f32,
    rate2: f32,
    rho_zero: f32,
    eps: f32,
}

struct Step {
    size: f32,
    root: f32,
    floor: f32,
}

/// The shader says why ρ takes this form.
fn rho(h: &Hyper, t: f32) -> f32 {
    let u = h.rate2 * t;
    let bracket = if u > 0.5 {
        1.0 - u * exp_negative(-u) / bias_correction(h.rate2, t)
    } else {
        u * (0.5 - u * (1.0 / 12.0 - u * u * (1.0 / 720.0 - u * u * (1.0 / 30240.0))))
    };
    h.rho_zero + 2.0 / h.rate2 * bracket
}

struct Formula;

impl RuleFormula for Formula {
    const SOURCE: Source = wgsl!("rules/radam");
    const MOMENTS: &[&str] = &["exp_avg", "exp_avg_sq"];
    type Hyper = Hyper;
    type Step = Step;

    fn prepare(h: &Hyper, now: &mut Now) -> Step {
        let (size, r) = (now.lr / bias_correction(h.rate1, now.t), rho(h, now.t));
        if r <= 5.0 {
            return Step { size, root: 0.0, floor: 1.0 };
        }
        let limit = 2.0 / h.rest2 - 1.0;
        let rectifier = (r - 4.0) / (limit - 4.0) * ((r - 2.0) / (limit - 2.0)) * (limit / r);
        let size = size * (rectifier * bias_correction(h.rate2, now.t)).sqrt();
        Step { size, root: 1.0, floor: h.eps }
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, k: &Step) -> f32 {
        s[0] = h.beta1 * s[0] + h.rest1 * g;
        s[1] = h.beta2 * s[1] + h.rest2 * g * g;
        x - k.size * (s[0] / (k.root * s[1].sqrt() + k.floor))
    }
}
