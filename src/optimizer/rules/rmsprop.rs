use bytemuck::{Pod, Zeroable};

use crate::bounds::Bounds;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule, place_eps};

/// RMSprop (Tieleman and Hinton 2012; centred: Graves 2013), as in PyTorch. State starts at zero.
///
/// ```text
/// g = gradient + λx
/// v = αv + (1 − α)g²
/// p = momentum·p + g / (√v + ε)
/// x −= ηp
/// centred:  q = αq + (1 − α)g, and v − q² goes under the root
/// ```
///
#[doc = example!("RmsProp::new(0.01)" => "0.9")]
#[derive(Clone, Copy, Debug)]
pub struct RmsProp {
    common: Common,
    alpha: f64,
    momentum: f64,
    centered: bool,
    eps: f64,
    eps_inside: bool,
}

impl RmsProp {
    /// RMSprop at the learning rate η.
    pub fn new(lr: f64) -> Self {
        let common = Common::new(lr);
        Self { common, alpha: 0.99, momentum: 0.0, centered: false, eps: 1e-8, eps_inside: false }
    }
}

builder!(RmsProp, lr = 0.01,
    /// Sets α. The default is 0.99.
    alpha: f64,
    /// Sets the momentum. The default is 0.
    momentum: f64,
    /// Divides by the gradient's deviation instead of its root mean square.
    centered: bool,
    /// Sets ε. The default is 1e-8.
    eps: f64,
    /// Puts ε under the square root, as TensorFlow and optax do.
    eps_inside: bool,
);

impl From<RmsProp> for Rule {
    fn from(rule: RmsProp) -> Self {
        let Beta { beta: alpha, rest, .. } = Beta::new(rule.alpha);
        let (inside, outside) = place_eps(rule.eps, rule.eps_inside);
        let hyper = Hyper { alpha, rest, momentum: rule.momentum as f32, inside, outside };
        let new = match (rule.centered, rule.momentum != 0.0) {
            (false, false) => Self::new::<Formula<false, false>>,
            (false, true) => Self::new::<Formula<false, true>>,
            (true, false) => Self::new::<Formula<true, false>>,
            (true, true) => Self::new::<Formula<true, true>>,
        };
        new("rmsprop", rule.common, hyper)
            .setting("alpha", rule.alpha, Bounds::Fraction)
            .setting("momentum", rule.momentum, Bounds::Fraction)
            .flag("centered", rule.centered)
            .eps(rule.eps)
            .flag("eps_inside", rule.eps_inside)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    alpha: f32,
    rest: f32,
    momentum: f32,
    inside: f32,
    outside: f32,
}

struct Formula<const CENTERED: bool, const MOMENTUM: bool>;

impl<const CENTERED: bool, const MOMENTUM: bool> RuleFormula for Formula<CENTERED, MOMENTUM> {
    const SOURCE: Source = wgsl!("rules/rmsprop");
    const VARIANT: u32 = CENTERED as u32;
    const MOMENTS: &[&str] = match (CENTERED, MOMENTUM) {
        (false, false) => &["square_avg"],
        (false, true) => &["square_avg", "momentum_buffer"],
        (true, false) => &["square_avg", "grad_avg"],
        (true, true) => &["square_avg", "grad_avg", "momentum_buffer"],
    };
    type Hyper = Hyper;
    type Step = f32;

    fn prepare(_: &Hyper, now: &mut Now) -> f32 {
        now.lr
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, size: &f32) -> f32 {
        s[0] = h.alpha * s[0] + h.rest * g * g;
        let mut spread = s[0];
        if CENTERED {
            s[1] = h.alpha * s[1] + h.rest * g;
            spread = (spread - s[1] * s[1]).max(0.0);
        }
        let mut direction = g / ((spread + h.inside).sqrt() + h.outside);
        if MOMENTUM {
            direction += h.momentum * s[CENTERED as usize + 1];
            s[CENTERED as usize + 1] = direction;
        }
        x - size * direction
    }
}
