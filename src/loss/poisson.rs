//! Half the Poisson deviance, under a log link.
//!
//! With the margin e = score − ln y, it is y·(exp(e) − 1 − e). Where y is zero the margin is the score, and the loss its
//! exponential.

use super::log_link::{exp_conjugate, exp_terms};
use super::spec::{Link, x_ln_x};
use super::{LossSpec, Predicts, RowGap};
use crate::device::{LossParams, LossTerms, MarginFormula, MarginKernel, RowSummary, Source};

pub(super) static SPEC: LossSpec = LossSpec {
    name: "poisson",
    formula: "with μ = exp z: y·ln(y/μ) − y + μ",
    predicts: Predicts::Values,
    smoothness: Some(1.0),
    derivative_range: Some(|target, _| [-target, f64::INFINITY]),
    link: Link::Log { takes_zero: true, label: |target| target },
    margin_kernel: Some(|_| MarginKernel::new::<Poisson>(LossParams::NONE)),
    row_gap: Some(|z, target, alpha, _| row_gap(z[0], target, alpha[0].max(-target))),
    ..LossSpec::DEFAULT
};

struct Poisson;

impl MarginFormula for Poisson {
    const SOURCES: &[Source] =
        &[wgsl!("loss/single_margin"), wgsl!("loss/log_link"), wgsl!("loss/poisson")];

    #[inline(always)]
    fn loss_terms(z: f32, _: usize, label: f32, _: RowSummary, _: LossParams) -> LossTerms {
        let LossTerms { loss, derivative, curvature } = exp_terms(z);
        let is_zero = label == 0.0;
        LossTerms {
            loss: if is_zero { curvature } else { label * loss },
            derivative: if is_zero { curvature } else { label * derivative },
            curvature: if is_zero { curvature } else { label * curvature },
        }
    }
}

fn row_gap(z: f64, target: f64, alpha: f64) -> RowGap {
    if target == 0.0 {
        return RowGap::new(z.exp(), x_ln_x(alpha) - alpha - alpha * z);
    }
    RowGap::new(target * (z.exp_m1() - z), target * exp_conjugate(alpha / target) - alpha * z)
}
