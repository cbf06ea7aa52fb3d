//! The exponential that the losses with a log link share.

use crate::device::LossTerms;
use crate::device::math::exp_negative;

/// Past this exponent the function goes on as a straight line, so that a line search's trial stays finite.
const MAX_EXPONENT: f32 = 40.0;

/// exp(e) − 1 − e and its derivatives, without cancellation near zero.
#[inline(always)]
pub(super) fn exp_terms(error: f32) -> LossTerms {
    let e = if error > MAX_EXPONENT { MAX_EXPONENT } else { error };
    let small = exp_negative(-e.abs());
    let exp = if e > 0.0 { 1.0 / small } else { small };
    let tail = 1.0 / 120.0 + e * (1.0 / 720.0 + e * (1.0 / 5040.0 + e / 40320.0));
    let series = e * e * (0.5 + e * (1.0 / 6.0 + e * (1.0 / 24.0 + e * tail)));
    let is_near = e.abs() < 0.35;
    LossTerms {
        loss: if is_near { series } else { exp * (1.0 + (error - e)) - 1.0 - error },
        derivative: if is_near { e + series } else { exp - 1.0 },
        curvature: exp,
    }
}

/// The conjugate of exp(e) − 1 − e, which is (1 + α)·ln(1 + α) − α for α from −1.
pub(super) fn exp_conjugate(alpha: f64) -> f64 {
    if alpha > -1.0 { (1.0 + alpha) * alpha.ln_1p() - alpha } else { 1.0 }
}
