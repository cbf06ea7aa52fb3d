use bytemuck::{Pod, Zeroable};

use crate::device::math::bias_correction;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Beta, Common, Rule, place_eps};

/// Adam and AdamW have the same settings, and differ in how they decay the weights.
macro_rules! adam {
    ($(#[$doc:meta])+ $rule:ident, $name:literal, decay = $decay:literal, decoupled = $decoupled:literal) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug)]
        pub struct $rule {
            common: Common,
            betas: (f64, f64),
            eps: f64,
            eps_inside: bool,
            amsgrad: bool,
        }

        impl $rule {
            /// The rule at the learning rate η.
            pub fn new(lr: f64) -> Self {
                let common = Common { weight_decay: $decay, ..Common::new(lr) };
                Self { common, betas: (0.9, 0.999), eps: 1e-8, eps_inside: false, amsgrad: false }
            }
        }

        builder!($rule, lr = 1e-3,
            /// Sets (β₁, β₂). The default is (0.9, 0.999).
            betas: (f64, f64),
            /// Sets ε. The default is 1e-8; Burn's is 1e-5.
            eps: f64,
            /// Puts ε under the square root, after the bias correction.
            eps_inside: bool,
            /// Uses the largest v so far in place of v (AMSGrad: Reddi, Kale and Kumar 2018).
            amsgrad: bool,
        );

        impl From<$rule> for Rule {
            fn from(rule: $rule) -> Self {
                let new = match rule.amsgrad {
                    true => Self::new::<Formula<true>>,
                    false => Self::new::<Formula<false>>,
                };
                new($name, rule.common, Hyper::new(rule.betas, rule.eps, rule.eps_inside))
                    .betas(rule.betas)
                    .eps(rule.eps)
                    .flag("eps_inside", rule.eps_inside)
                    .flag("amsgrad", rule.amsgrad)
                    .decoupled($decoupled)
            }
        }
    };
}

adam! {
    /// Adam (Kingma and Ba 2015), as in PyTorch. State starts at zero.
    ///
    /// ```text
    /// g = gradient + λx
    /// p = β₁p + (1 − β₁)g
    /// v = β₂v + (1 − β₂)g²
    /// x −= η · (p / (1 − β₁ᵗ)) / (√(v / (1 − β₂ᵗ)) + ε)
    /// ```
    ///
    /// ε is added after the bias correction. Keras adds it before.
    ///
    #[doc = example!("Adam::new(0.1)" => "0.9")]
    Adam, "adam", decay = 0.0, decoupled = false
}

adam! {
    /// AdamW (Loshchilov and Hutter 2019), as in PyTorch. The weight decay λ is 0.01 by default.
    ///
    /// ```text
    /// x *= 1 − ηλ, then a step of Adam with g = gradient
    /// ```
    ///
    #[doc = example!("AdamW::new(0.1).weight_decay(0.1)" => "0.89")]
    AdamW, "adamw", decay = 0.01, decoupled = true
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
    inside: f32,
    outside: f32,
}

impl Hyper {
    fn new(betas: (f64, f64), eps: f64, eps_inside: bool) -> Self {
        let Beta { beta: beta1, rest: rest1, rate: rate1 } = Beta::new(betas.0);
        let Beta { beta: beta2, rest: rest2, rate: rate2 } = Beta::new(betas.1);
        let (inside, outside) = place_eps(eps, eps_inside);
        Self { beta1, rest1, rate1, beta2, rest2, rate2, inside, outside }
    }
}

struct Step {
    size: f32,
    unbias: f32,
}

struct Formula<const AMSGRAD: bool>;

impl<const AMSGRAD: bool> RuleFormula for Formula<AMSGRAD> {
    const SOURCE: Source = wgsl!("rules/adam");
    const MOMENTS: &[&str] = match AMSGRAD {
        true => &["exp_avg", "exp_avg_sq", "max_exp_avg_sq"],
        false => &["exp_avg", "exp_avg_sq"],
    };
    type Hyper = Hyper;
    type Step = Step;

    fn prepare(h: &Hyper, now: &mut Now) -> Step {
        let size = now.lr / bias_correction(h.rate1, now.t);
        Step { size, unbias: 1.0 / bias_correction(h.rate2, now.t) }
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, k: &Step) -> f32 {
        s[0] = h.beta1 * s[0] + h.rest1 * g;
        s[1] = h.beta2 * s[1] + h.rest2 * g * g;
        let mut v = s[1];
        if AMSGRAD {
            v = v.max(s[2]);
            s[2] = v;
        }
        x - k.size * (s[0] / ((v * k.unbias + h.inside).sqrt() + h.outside))
    }
}
