//! The small pure functions that kernels are built around: rules, activations and losses.
//!
//! Each is a WGSL file and a Rust twin with the same names. The layers above define them, and
//! hand them down as the values here, so the backends know none by name.

use std::hash::{Hash, Hasher};

use bytemuck::Pod;

use super::cpu;

/// A file under `shaders/`.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Source {
    pub name: &'static str,
    pub text: &'static str,
}

/// The [`Source`] at `shaders/NAME.wgsl`.
macro_rules! wgsl {
    ($name:literal) => {
        $crate::device::Source {
            name: $name,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl")),
        }
    };
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The moments of one value. A rule uses the leading ones; all start at zero.
pub(crate) type Moments = [f32; 3];

/// What a rule knows about the step being taken.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    /// Counted from 1.
    pub t: f32,
    pub lr: f32,
    pub decay: f32,
    /// One scalar that the rule may keep from step to step; zero at first.
    pub carry: f32,
}

/// An update rule.
pub(crate) trait RuleFormula {
    const SOURCE: Source;
    /// Reaches the shader as the override `VARIANT`.
    const VARIANT: u32 = 0;
    const MOMENTS: &'static [&'static str];
    /// Up to eight `f32`s that are fixed for the run, laid out as the shader's `Hyper`.
    type Hyper: Pod + std::fmt::Debug;
    /// Scalars that all values share in one step.
    type Step;

    fn prepare(h: &Self::Hyper, now: &mut Now) -> Self::Step;
    /// The new value of `x`. Must be `#[inline(always)]` and free of branches, to vectorise.
    fn update(x: f32, g: f32, s: &mut Moments, h: &Self::Hyper, k: &Self::Step) -> f32;
}

/// A [`RuleFormula`] with its hyperparameters.
#[derive(Clone, Debug)]
pub(crate) struct RuleKernel {
    pub(super) source: Source,
    pub(super) variant: u32,
    pub(super) hyper: [f32; 8],
    pub(super) sweep: cpu::Sweep,
    advance: fn(&[f32; 8], &mut Now),
    #[cfg(test)]
    pub(super) hyper_layout: String,
    pub moments: &'static [&'static str],
}

impl RuleKernel {
    pub fn new<F: RuleFormula>(hyper: F::Hyper) -> Self {
        let mut words = [0.0; 8];
        bytemuck::bytes_of_mut(&mut words)[..size_of::<F::Hyper>()]
            .copy_from_slice(bytemuck::bytes_of(&hyper));
        Self {
            source: F::SOURCE,
            variant: F::VARIANT,
            hyper: words,
            sweep: cpu::sweep::<F>,
            advance: |words, now| {
                let bytes = &bytemuck::bytes_of(words)[..size_of::<F::Hyper>()];
                F::prepare(bytemuck::from_bytes(bytes), now);
            },
            #[cfg(test)]
            hyper_layout: format!("{hyper:?}"),
            moments: F::MOMENTS,
        }
    }

    /// The rule's [`Now::carry`] after so many steps.
    pub fn carry_after(&self, steps: u32) -> f32 {
        let mut now = Now { t: 0.0, lr: 1.0, decay: 0.0, carry: 0.0 };
        for step in 1..=steps {
            let before = now.carry;
            now.t = step as f32;
            (self.advance)(&self.hyper, &mut now);
            if now.carry == before {
                break;
            }
        }
        now.carry
    }
}

/// An activation function.
pub(crate) trait ActivationFormula {
    const SOURCE: Source;

    /// The value and the derivative at a finite `z`. Must be `#[inline(always)]` and free of
    /// branches, to vectorise.
    fn activate(z: f32) -> (f32, f32);
}

#[derive(Clone, Copy)]
pub(crate) struct ActivationKernel {
    pub(super) source: Source,
    pub(super) apply: cpu::Activate,
}

impl ActivationKernel {
    pub fn new<F: ActivationFormula>() -> Self {
        Self { source: F::SOURCE, apply: cpu::activate::<F> }
    }
}

/// A loss on one row of scores.
#[derive(Clone, Copy)]
pub(crate) struct LossKernel {
    /// Together these define `row_loss`.
    pub sources: &'static [Source],
    /// Returns the loss of finite `scores`, and replaces them by its derivative times `scale`.
    pub row_loss: fn(scores: &mut [f32], wanted: &[f32], scale: f32, shape: f32) -> f32,
    /// Defines `row_bend`.
    pub bend_source: Source,
    /// Multiplies `moves` by the loss's Hessian at `scores`, times `scale`.
    pub row_bend: fn(moves: &mut [f32], scores: &[f32], wanted: &[f32], scale: f32, shape: f32),
    /// The loss's own parameter, such as Huber's δ.
    pub shape: f32,
}
