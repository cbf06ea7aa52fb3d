//! The pinball loss, whose minimum is the quantile q.
//!
//! It is the maximum of α·e − (gamma/2)·α² over α from −q to 1 − q, where gamma is the width over which its corner is
//! rounded.

use super::spec::LossParameter;
use super::{LossSpec, Predicts, RowGap};
use crate::bounds::Bounds;
use crate::device::{LossParams, LossTerms, MarginFormula, MarginKernel, RowSummary, Source};

/// No error of any weight can tell this width from none.
const SHARP: f32 = 1e-20;

pub(super) static SPEC: LossSpec = LossSpec {
    name: "quantile",
    formula: "max(−q·e, (1 − q)·e)",
    predicts: Predicts::Values,
    max_derivative: 0.5,
    derivative_range: Some(|_, q| [-q, 1.0 - q]),
    parameter: Some(LossParameter {
        name: "quantile",
        default: 0.5,
        bounds: Bounds::BetweenZeroAndOne,
    }),
    margin_kernel: Some(|q| MarginKernel::new::<Pinball>(LossParams { gamma: SHARP, cap: q })),
    row_gap: Some(|z, _, alpha, q| {
        RowGap::new((-q * z[0]).max((1.0 - q) * z[0]), -alpha[0].clamp(-q, 1.0 - q) * z[0])
    }),
    ..LossSpec::DEFAULT
};

struct Pinball;

/// Unlike `f32::clamp`, this vectorises.
#[inline(always)]
fn clamp(x: f32, low: f32, high: f32) -> f32 {
    let x = if x > low { x } else { low };
    if x < high { x } else { high }
}

impl MarginFormula for Pinball {
    const SOURCES: &[Source] = &[wgsl!("loss/single_margin"), wgsl!("loss/quantile")];

    #[inline(always)]
    fn loss_terms(z: f32, _: usize, _: f32, _: RowSummary, params: LossParams) -> LossTerms {
        let LossParams { gamma, cap } = params;
        let (low, high) = (-cap * gamma, (1.0 - cap) * gamma);
        let alpha = clamp(z, low, high) / gamma;
        let curvature = if (z > low) & (z < high) { 1.0 / gamma } else { 0.0 };
        LossTerms { loss: alpha * (z - 0.5 * gamma * alpha), derivative: alpha, curvature }
    }

    #[inline(always)]
    fn dual_step(z: f32, _: f32, alpha: f32, q: f32, params: LossParams) -> f32 {
        let LossParams { gamma, cap } = params;
        clamp(alpha + (z - gamma * alpha) / (gamma + q), -cap, 1.0 - cap)
    }
}
