use bytemuck::{Pod, Zeroable};

use crate::bounds::Bounds;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule};

/// Adadelta (Zeiler 2012), as in PyTorch. State starts at zero.
///
/// ```text
/// g = gradient + λx
/// v = ρv + (1 − ρ)g²
/// Δ = g · √((q + ε) / (v + ε))
/// q = ρq + (1 − ρ)Δ²
/// x −= ηΔ
/// ```
///
#[doc = example!("Adadelta::new(1.0)" => "0.996838")]
#[derive(Clone, Copy, Debug)]
pub struct Adadelta {
    common: Common,
    rho: f64,
    eps: f64,
}

impl Adadelta {
    /// Adadelta at the learning rate η.
    pub fn new(lr: f64) -> Self {
        Self { common: Common::new(lr), rho: 0.9, eps: 1e-6 }
    }
}

builder!(Adadelta, lr = 1.0,
    /// Sets ρ. The default is 0.9.
    rho: f64,
    /// Sets ε. The default is 1e-6.
    eps: f64,
);

impl From<Adadelta> for Rule {
    fn from(rule: Adadelta) -> Self {
        let Beta { beta: rho, rest, .. } = Beta::new(rule.rho);
        Self::new::<Formula>("adadelta", rule.common, Hyper { rho, rest, eps: rule.eps as f32 })
            .setting("rho", rule.rho, Bounds::Fraction)
            .eps(rule.eps)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    rho: f32,
    rest: f32,
    eps: f32,
}

struct Formula;

impl RuleFormula for Formula {
    const SOURCE: Source = wgsl!("rules/adadelta");
    const MOMENTS: &[&str] = &["square_avg", "acc_delta"];
    type Hyper = Hyper;
    type Step = f32;

    fn prepare(_: &Hyper, now: &mut Now) -> f32 {
        now.lr
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, size: &f32) -> f32 {
        s[0] = h.rho * s[0] + h.rest * g * g;
        let delta = g * ((s[1] + h.eps) / (s[0] + h.eps)).sqrt();
        s[1] = h.rho * s[1] + h.rest * delta * delta;
        x - size * delta
    }
}
