//! The hinge, and the formulas that it shares with the smoothed and the squared hinge.
//!
//! With k = label·z, all three are the maximum of p·(1 − k) − (gamma/2)·p² over p from 0 to cap. So gamma is the width
//! over which the corner is rounded, and cap bounds the derivative.

use super::{LossSpec, Predicts, RowGap};
use crate::device::{LossParams, LossTerms, MarginFormula, MarginKernel, RowSummary, Source};

/// No `f32` margin can tell this width from none.
const PARAMS: LossParams = LossParams { gamma: 1e-20, cap: 1.0 };

pub(super) static SPEC: LossSpec = LossSpec {
    name: "hinge",
    formula: "max(0, 1 − k)",
    predicts: Predicts::TwoClasses,
    smoothness: None,
    max_derivative: 1.0,
    margin_kernel: Some(|_| MarginKernel::new::<Hinge>(PARAMS)),
    row_gap: Some(|z, label, alpha, _| row_gap(z[0], label, alpha[0], PARAMS)),
    ..LossSpec::DEFAULT
};

pub(super) struct Hinge;

impl MarginFormula for Hinge {
    const SOURCES: &[Source] = &[wgsl!("loss/single_margin"), wgsl!("loss/hinge")];

    #[inline(always)]
    fn loss_terms(z: f32, _: usize, label: f32, _: RowSummary, params: LossParams) -> LossTerms {
        let LossParams { gamma, cap } = params;
        let violation = 1.0 - label * z;
        let rounded_width = gamma * cap;
        let p = clamp_from_zero(violation, rounded_width) / gamma;
        let curvature =
            if (violation > 0.0) & (violation < rounded_width) { 1.0 / gamma } else { 0.0 };
        LossTerms { loss: p * (violation - 0.5 * gamma * p), derivative: -label * p, curvature }
    }

    #[inline(always)]
    fn dual_step(z: f32, label: f32, alpha: f32, q: f32, params: LossParams) -> f32 {
        let LossParams { gamma, cap } = params;
        let p = -label * alpha;
        -label * clamp_from_zero(p + (1.0 - label * z - gamma * p) / (gamma + q), cap)
    }
}

/// Unlike `f32::clamp`, this vectorises.
#[inline(always)]
pub(super) fn clamp_from_zero(x: f32, high: f32) -> f32 {
    let x = if x > 0.0 { x } else { 0.0 };
    if x < high { x } else { high }
}

pub(super) fn row_gap(z: f64, label: f64, alpha: f64, params: LossParams) -> RowGap {
    let (gamma, cap) = (f64::from(params.gamma), f64::from(params.cap));
    let k = label * z;
    let p = (-label * alpha).clamp(0.0, cap);
    let best = ((1.0 - k) / gamma).clamp(0.0, cap);
    RowGap::new(best * (1.0 - k - 0.5 * gamma * best), p * (0.5 * gamma * p - 1.0 + k))
}
