//! Huber's loss: a parabola within ±δ, and straight beyond.

use super::regression::{ErrorLoss, margin_kernel, network_kernel};
use super::spec::LossParameter;
use super::{LossSpec, Predicts, RowGap};
use crate::bounds::Bounds;
use crate::device::math::clip;
use crate::device::{LossTerms, Source};

pub(super) static SPEC: LossSpec = LossSpec {
    name: "huber",
    formula: "½e² where |e| ≤ δ, else δ(|e| − ½δ)",
    predicts: Predicts::Values,
    smoothness: Some(1.0),
    max_derivative: 1.0,
    derivative_range: Some(|_, delta| [-delta, delta]),
    parameter: Some(LossParameter { name: "delta", default: 1.0, bounds: Bounds::Positive }),
    margin_kernel: Some(margin_kernel::<Huber>),
    network_kernel: Some(|unit| network_kernel::<Huber>((1.0 / unit) as f32)),
    row_gap: Some(|z, _, alpha, delta| row_gap(z[0], alpha[0], delta)),
    ..LossSpec::DEFAULT
};

pub(super) struct Huber;

impl ErrorLoss for Huber {
    const SOURCE: Source = wgsl!("loss/huber");

    #[inline(always)]
    fn terms(error: f32, delta: f32) -> LossTerms {
        let derivative = clip(error, delta);
        LossTerms {
            loss: derivative * (error - 0.5 * derivative),
            derivative,
            curvature: f32::from(error.abs() <= delta),
        }
    }

    #[inline(always)]
    fn dual_step(error: f32, alpha: f32, q: f32, delta: f32) -> f32 {
        clip(alpha + (error - alpha) / (1.0 + q), delta)
    }
}

/// The conjugate is ½α², for |α| ≤ δ.
pub(super) fn row_gap(error: f64, alpha: f64, delta: f64) -> RowGap {
    let (derivative, alpha) = (error.clamp(-delta, delta), alpha.clamp(-delta, delta));
    RowGap::new(derivative * (error - 0.5 * derivative), alpha * (0.5 * alpha - error))
}
