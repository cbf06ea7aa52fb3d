use bytemuck::{Pod, Zeroable};

use crate::bounds::Bounds;
use crate::device::math::bias_correction;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule};

/// Adam with Nesterov's momentum (Dozat 2016), as in PyTorch. State starts at zero.
///
/// ```text
/// g  = gradient + λx
/// μₜ = β₁(1 − 0.96^(tψ) / 2),   Πₜ = μ₁μ₂…μₜ
/// p  = β₁p + (1 − β₁)g
/// v  = β₂v + (1 − β₂)g²
/// x −= η · ((1 − μₜ)g / (1 − Πₜ) + μₜ₊₁p / (1 − Πₜ₊₁)) / (√(v / (1 − β₂ᵗ)) + ε)
/// ```
///
#[doc = example!("NAdam::new(0.1)" => "0.894355")]
#[derive(Clone, Copy, Debug)]
pub struct NAdam {
    common: Common,
    betas: (f64, f64),
    momentum_decay: f64,
    eps: f64,
    decoupled_weight_decay: bool,
}

impl NAdam {
    /// NAdam at the learning rate η.
    pub fn new(lr: f64) -> Self {
        let (common, betas) = (Common::new(lr), (0.9, 0.999));
        Self { common, betas, momentum_decay: 4e-3, eps: 1e-8, decoupled_weight_decay: false }
    }
}

builder!(NAdam, lr = 2e-3,
    /// Sets (β₁, β₂). The default is (0.9, 0.999).
    betas: (f64, f64),
    /// Sets ψ. The default is 0.004.
    momentum_decay: f64,
    /// Sets ε. The default is 1e-8.
    eps: f64,
    /// Decays the weights as [`AdamW`](crate::AdamW) does.
    decoupled_weight_decay: bool,
);

impl From<NAdam> for Rule {
    fn from(rule: NAdam) -> Self {
        let Beta { beta: beta1, rest: rest1, .. } = Beta::new(rule.betas.0);
        let Beta { beta: beta2, rest: rest2, rate: rate2 } = Beta::new(rule.betas.1);
        let ramp = (rule.momentum_decay * Beta::rate(0.96)) as f32;
        let hyper = Hyper { beta1, rest1, beta2, rest2, rate2, ramp, eps: rule.eps as f32 };
        Self::new::<Formula>("nadam", rule.common, hyper)
            .betas(rule.betas)
            .setting("momentum_decay", rule.momentum_decay, Bounds::NonNegative)
            .eps(rule.eps)
            .decoupled(rule.decoupled_weight_decay)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    beta1: f32,
    rest1: f32,
    beta2: f32,
    rest2: f32,
    rate2: f32,
    ramp: f32,
    eps: f32,
}

struct Step {
    direct: f32,
    through: f32,
    unbias: f32,
}

struct Formula;

impl RuleFormula for Formula {
    const SOURCE: Source = wgsl!("rules/nadam");
    const MOMENTS: &[&str] = &["exp_avg", "exp_avg_sq"];
    type Hyper = Hyper;
    type Step = Step;

    fn prepare(h: &Hyper, now: &mut Now) -> Step {
        let mu = |t| 0.5 * h.beta1 * (1.0 + bias_correction(h.ramp, t));
        let (present, next) = (mu(now.t), mu(now.t + 1.0));
        let product = if now.t == 1.0 { present } else { now.carry * present };
        now.carry = product;
        Step {
            direct: now.lr * (1.0 - present) / (1.0 - product),
            through: now.lr * next / (1.0 - product * next),
            unbias: 1.0 / bias_correction(h.rate2, now.t),
        }
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, k: &Step) -> f32 {
        s[0] = h.beta1 * s[0] + h.rest1 * g;
        s[1] = h.beta2 * s[1] + h.rest2 * g * g;
        x - (k.direct * g + k.through * s[0]) / ((s[1] * k.unbias).sqrt() + h.eps)
    }
}
