//! The logistic loss. Its formulas are in exp(−|z|), which cannot overflow.

use super::hinge::clamp_from_zero;
use super::spec::x_ln_x;
use super::{LossSpec, Predicts, RowGap};
use crate::device::math::exp_negative;
use crate::device::{LossParams, LossTerms, MarginFormula, MarginKernel, RowSummary, Source};

pub(super) static SPEC: LossSpec = LossSpec {
    name: "logistic",
    formula: "ln(1 + exp(−k))",
    predicts: Predicts::TwoClasses,
    is_likelihood: true,
    smoothness: Some(0.25),
    max_derivative: 1.0,
    margin_kernel: Some(|_| MarginKernel::new::<Logistic>(LossParams::NONE)),
    row_gap: Some(|z, label, alpha, _| row_gap(z, label, alpha)),
    ..LossSpec::DEFAULT
};

struct Logistic;

/// σ(−h), and σ(h)·σ(−h).
#[inline(always)]
fn sigmoid(h: f32) -> (f32, f32) {
    let e = exp_negative(-h.abs());
    let r = 1.0 / (1.0 + e);
    (if h >= 0.0 { e * r } else { r }, e * r * r)
}

impl MarginFormula for Logistic {
    const SOURCES: &[Source] = &[wgsl!("loss/single_margin"), wgsl!("loss/logistic")];

    #[inline(always)]
    fn loss_terms(z: f32, _: usize, label: f32, _: RowSummary, _: LossParams) -> LossTerms {
        let e = exp_negative(-z.abs());
        // ln(1 + e) by its series in s.
        let s = e / (2.0 + e);
        // The floor keeps denormals, which are slow, out of the series.
        let t = if s > 1e-9 { s * s } else { 0.0 };
        let tail = 1.0 / 7.0 + t * (1.0 / 9.0 + t * (1.0 / 11.0 + t / 13.0));
        let log = 2.0 * s * (1.0 + t * (1.0 / 3.0 + t * (0.2 + t * tail)));
        let (p, curvature) = sigmoid(label * z);
        LossTerms {
            loss: clamp_from_zero(-label * z, f32::MAX) + log,
            derivative: -label * p,
            curvature,
        }
    }

    #[inline(always)]
    fn dual_step(z: f32, label: f32, alpha: f32, q: f32, _: LossParams) -> f32 {
        // Newton's method on the margin h at the step's end. From 0 it never overshoots.
        let mut h = 0.0;
        for _ in 0..4 + q.min(f32::MAX).ln_1p().ceil() as u32 {
            let (p, curvature) = sigmoid(h);
            h -= (h - label * z - q * (label * alpha + p)) / (1.0 + q * curvature);
        }
        -label * sigmoid(h).0
    }
}

/// The conjugate is the negative entropy of p = −label·α.
fn row_gap(z: &[f64], label: f64, alpha: &[f64]) -> RowGap {
    let k = label * z[0];
    let p = (-label * alpha[0]).clamp(0.0, 1.0);
    RowGap::new((-k).max(0.0) + (-k.abs()).exp().ln_1p(), x_ln_x(p) + x_ln_x(1.0 - p) + p * k)
}
