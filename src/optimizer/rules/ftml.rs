use bytemuck::{Pod, Zeroable};

use crate::device::math::bias_correction;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule};

/// Follow the moving leader (Zheng and Kwok 2017), with MXNet's defaults. State starts at zero.
///
/// ```text
/// g  = gradient + λx
/// v  = β₂v + (1 − β₂)g²
/// D⁺ = (1 − β₁ᵗ)/η · (√(v / (1 − β₂ᵗ)) + ε)
/// q  = β₁q + (1 − β₁)g − (D⁺ − β₁D)x;   D = D⁺;   x = −q / D
/// ```
///
/// As q = −Dx after every step, this is exactly `x −= (1 − β₁)g / D⁺`, which is what runs: one
/// moment instead of three. If you change x between steps, the next step starts from your value,
/// where the long form would discard most of the change.
///
#[doc = example!("Ftml::new(0.1)" => "0.9")]
#[derive(Clone, Copy, Debug)]
pub struct Ftml {
    common: Common,
    betas: (f64, f64),
    eps: f64,
}

impl Ftml {
    /// FTML at the learning rate η.
    pub fn new(lr: f64) -> Self {
        Self { common: Common::new(lr), betas: (0.6, 0.999), eps: 1e-8 }
    }
}

builder!(Ftml, lr = 0.0025,
    /// Sets (β₁, β₂). The default is (0.6, 0.999).
    betas: (f64, f64),
    /// Sets ε. The default is 1e-8.
    eps: f64,
);

impl From<Ftml> for Rule {
    fn from(rule: Ftml) -> Self {
        let Beta { rest: rest1, rate: rate1, .. } = Beta::new(rule.betas.0);
        let Beta { beta: beta2, rest: rest2, rate: rate2 } = Beta::new(rule.betas.1);
        let hyper = Hyper { rest1, rate1, beta2, rest2, rate2, eps: rule.eps as f32 };
        Self::new::<Formula>("ftml", rule.common, hyper).betas(rule.betas).eps(rule.eps)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    rest1: f32,
    rate1: f32,
    beta2: f32,
    rest2: f32,
    rate2: f32,
    eps: f32,
}

struct Step {
    size: f32,
    unbias: f32,
}

struct Formula;

impl RuleFormula for Formula {
    const SOURCE: Source = wgsl!("rules/ftml");
    const MOMENTS: &[&str] = &["exp_avg_sq"];
    type Hyper = Hyper;
    type Step = Step;

    fn prepare(h: &Hyper, now: &mut Now) -> Step {
        let size = now.lr * h.rest1 / bias_correction(h.rate1, now.t);
        Step { size, unbias: 1.0 / bias_correction(h.rate2, now.t) }
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, k: &Step) -> f32 {
        s[0] = h.beta2 * s[0] + h.rest2 * g * g;
        x - k.size * (g / ((s[0] * k.unbias).sqrt() + h.eps))
    }
}
