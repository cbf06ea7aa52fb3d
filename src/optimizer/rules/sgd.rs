use bytemuck::{Pod, Zeroable};

use crate::bounds::Bounds;
use crate::device::{Moments, Now, RuleFormula, Source};
use crate::optimizer::rule::{Common, Rule};

/// Stochastic gradient descent (Robbins and Monro 1951), with momentum (Polyak 1964) or
/// Nesterov's momentum (Sutskever et al. 2013) as options. It follows PyTorch.
///
/// ```text
/// g = gradient + λx
/// plain      x −= ηg
/// momentum   p = g at t = 1, then βp + (1 − dampening)g;   x −= ηp
/// Nesterov   p as above;   x −= η(g + βp)
/// ```
///
/// The classical form puts the rate inside the velocity: `p = βp + ηg`, then `x −= p`, or
/// `x −= ηg + βp` for Nesterov's, where x is the look-ahead point. The two forms agree at a constant
/// rate and differ under a schedule.
///
#[doc = example!("Sgd::new(0.1).momentum(0.9).nesterov(true)" => "0.62")]
#[derive(Clone, Copy, Debug)]
pub struct Sgd {
    common: Common,
    momentum: f64,
    dampening: f64,
    nesterov: bool,
    classical: bool,
}

impl Sgd {
    /// Plain SGD at the learning rate η.
    pub fn new(lr: f64) -> Self {
        let common = Common::new(lr);
        Self { common, momentum: 0.0, dampening: 0.0, nesterov: false, classical: false }
    }
}

builder!(Sgd, lr = 1e-3,
    /// Sets β. The default is 0.
    momentum: f64,
    /// Sets the dampening. The default is 0.
    dampening: f64,
    /// Uses Nesterov's form, which needs momentum and no dampening.
    nesterov: bool,
    /// Uses the classical form.
    classical: bool,
);

impl From<Sgd> for Rule {
    fn from(sgd: Sgd) -> Self {
        let hyper = Hyper {
            beta: sgd.momentum as f32,
            undamped: (1.0 - sgd.dampening) as f32,
            nesterov: sgd.nesterov.into(),
            classical: sgd.classical.into(),
        };
        let moves = sgd.momentum != 0.0;
        let new = if moves { Self::new::<Formula<true>> } else { Self::new::<Formula<false>> };
        new("sgd", sgd.common, hyper)
            .setting("momentum", sgd.momentum, Bounds::Fraction)
            .setting("dampening", sgd.dampening, Bounds::Unit)
            .flag("nesterov", sgd.nesterov)
            .flag("classical", sgd.classical)
            .require(
                !sgd.nesterov || (moves && sgd.dampening == 0.0),
                "nesterov",
                "it needs momentum and no dampening",
            )
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Hyper {
    beta: f32,
    undamped: f32,
    nesterov: f32,
    classical: f32,
}

struct Step {
    gain: f32,
    direct: f32,
    through: f32,
}

struct Formula<const MOMENTUM: bool>;

impl<const MOMENTUM: bool> RuleFormula for Formula<MOMENTUM> {
    const SOURCE: Source = wgsl!("rules/sgd");
    const MOMENTS: &[&str] = if MOMENTUM { &["momentum_buffer"] } else { &[] };
    type Hyper = Hyper;
    type Step = Step;

    fn prepare(h: &Hyper, now: &mut Now) -> Step {
        let gain = if now.t == 1.0 { 1.0 } else { h.undamped };
        let (inside, outside) = if h.classical != 0.0 { (now.lr, 1.0) } else { (1.0, now.lr) };
        if !MOMENTUM || h.nesterov != 0.0 {
            return Step { gain: gain * inside, direct: now.lr, through: h.beta * outside };
        }
        Step { gain: gain * inside, direct: 0.0, through: outside }
    }

    #[inline(always)]
    fn update(x: f32, g: f32, s: &mut Moments, h: &Hyper, k: &Step) -> f32 {
        if !MOMENTUM {
            return x - k.direct * g;
        }
        s[0] = h.beta * s[0] + k.gain * g;
        x - (k.direct * g + k.through * s[0])
    }
}
