use bytemuck::{Pod, Zeroable};

use crate::bounds::Bounds;
use crate::device::math::clip;
use crate::device::op::Decay;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Common, Rule};

/// FTRL-proximal (McMahan et al. 2013), whose L1 penalty gives exact zeros. State starts at zero.
///
/// ```text
/// g  = gradient
/// v⁺ = v + g²
/// q += g − x(√v⁺ − √v) / η;   v = v⁺
/// x  = −soft(q, t·l1) / ((β + √v) / η + tλ)        soft(q, θ) = q − clip(q, −θ, θ)
/// ```
///
/// The factor t, which the paper and TensorFlow omit, makes it minimise the mean loss plus
/// `l1·|x| + λx²/2`. The rule is built for a start at zero: it pulls other starts towards it.
/// When the rate changes, q also loses x(β + √v) times the change in 1/η. At a rate of zero nothing
/// moves.
///
#[doc = example!("Ftrl::new(0.5)" => "0.333333")]
#[derive(Clone, Copy, Debug)]
pub struct Ftrl {
    common: Common,
    beta: f64,
    l1: f64,
}

impl Ftrl {
    /// FTRL-proximal at the learning rate η.
    pub fn new(lr: f64) -> Self {
        Self { common: Common::new(lr), beta: 1.0, l1: 0.0 }
    }
}

builder!(Ftrl, lr = 0.5,
    /// Sets β. The default is 1.
    beta: f64,
    /// Sets the L1 penalty. The default is 0.
    l1: f64,
);

impl From<Ftrl> for Rule {
    fn from(ftrl: Ftrl) -> Self {
        let hyper = Hyper { beta: ftrl.beta as f32, l1: ftrl.l1 as f32 };
        let mut rule = Self::new::<Formula>("ftrl", ftrl.common, hyper)
            .setting("beta", ftrl.beta, Bounds::Positive)
            .setting("l1", ftrl.l1, Bounds::NonNegative);
        rule.decay = Decay::Own;
        rule
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    beta: f32,
    l1: f32,
}

#[derive(Default)]
struct Step {
    inverse: f32,
    change: f32,
    l1: f32,
    l2: f32,
}

struct Formula;

impl RuleFormula for Formula {
    const SOURCE: Source = wgsl!("rules/ftrl");
    const MOMENTS: &[&str] = &["linear", "sum"];
    type Hyper = Hyper;
    type Step = Step;

    fn prepare(h: &Hyper, now: &mut Now) -> Step {
        if now.lr < 1e-30 {
            return Step::default();
        }
        let inverse = 1.0 / now.lr;
        let change = if now.carry == 0.0 { 0.0 } else { inverse - now.carry };
        now.carry = inverse;
        Step { inverse, change, l1: now.t * h.l1, l2: now.t * now.decay }
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, k: &Step) -> f32 {
        if k.inverse == 0.0 {
            return x;
        }
        let before = s[1].sqrt();
        s[1] += g * g;
        let after = s[1].sqrt();
        let rise = g * g / (after + before).max(1e-30);
        let q = s[0] + g - x * (rise * k.inverse + (h.beta + before) * k.change);
        s[0] = q;
        (clip(q, k.l1) - q) / ((h.beta + after) * k.inverse + k.l2)
    }
}
