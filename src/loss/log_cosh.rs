//! The log-cosh loss, δ²·ln cosh(e/δ): a form of Huber's loss whose curvature is continuous.

use std::f32::consts::LN_2;

use super::regression::{ErrorLoss, margin_kernel, network_kernel};
use super::{LossSpec, Predicts, RowGap};
use crate::device::math::{exp_negative, one_minus_exp};
use crate::device::{LossTerms, Source};

pub(super) static SPEC: LossSpec = LossSpec {
    name: "log-cosh",
    formula: "ln cosh e",
    predicts: Predicts::Values,
    smoothness: Some(1.0),
    max_derivative: 1.0,
    margin_kernel: Some(|_| margin_kernel::<LogCosh>(1.0)),
    network_kernel: Some(|unit| network_kernel::<LogCosh>((1.0 / unit) as f32)),
    row_gap: Some(|z, _, alpha, _| row_gap(z[0], alpha[0].clamp(-1.0, 1.0))),
    ..LossSpec::DEFAULT
};

struct LogCosh;

/// The inverse of tanh by its series, for s up to 1/3.
#[inline(always)]
fn small_atanh(s: f32) -> f32 {
    // The floor keeps denormals, which are slow, out of the series.
    let t = if s > 1e-9 { s * s } else { 0.0 };
    let tail = 1.0 / 7.0 + t * (1.0 / 9.0 + t * (1.0 / 11.0 + t / 13.0));
    s * (1.0 + t * (1.0 / 3.0 + t * (0.2 + t * tail)))
}

impl ErrorLoss for LogCosh {
    const SOURCE: Source = wgsl!("loss/log_cosh");

    #[inline(always)]
    fn terms(error: f32, delta: f32) -> LossTerms {
        let size = error.abs() / delta;
        let e = exp_negative(-2.0 * size);
        let tanh = one_minus_exp(2.0 * size) / (1.0 + e);
        // Near zero the loss is −½·ln(1 − tanh²), which does not cancel as the second form does.
        let near = small_atanh(tanh * tanh / (2.0 - tanh * tanh));
        let far = size - LN_2 + 2.0 * small_atanh(e / (2.0 + e));
        LossTerms {
            loss: delta * (delta * if size < 0.75 { near } else { far }),
            derivative: (delta * tanh).copysign(error),
            curvature: 4.0 * e / ((1.0 + e) * (1.0 + e)),
        }
    }

    /// Newton's method on the error h at the step's end. From 0 it never overshoots.
    #[inline(always)]
    fn dual_step(error: f32, alpha: f32, q: f32, delta: f32) -> f32 {
        let mut h = 0.0;
        for _ in 0..4 + q.min(f32::MAX).ln_1p().ceil() as u32 {
            let terms = Self::terms(h, delta);
            h -= (h - error + q * (terms.derivative - alpha)) / (1.0 + q * terms.curvature);
        }
        Self::terms(h, delta).derivative
    }
}

/// The conjugate is ½(1 + α)·ln(1 + α) + ½(1 − α)·ln(1 − α).
fn row_gap(error: f64, alpha: f64) -> RowGap {
    let loss = match error.abs() {
        size @ ..1.0 => (2.0 * (0.5 * size).sinh().powi(2)).ln_1p(),
        size => size - std::f64::consts::LN_2 + (-2.0 * size).exp().ln_1p(),
    };
    let half = |alpha: f64| if alpha > -1.0 { 0.5 * (1.0 + alpha) * alpha.ln_1p() } else { 0.0 };
    RowGap::new(loss, half(alpha) + half(-alpha) - alpha * error)
}
