//! Half the gamma deviance, under a log link. With the margin e = score − ln y, it is exp(−e) − 1 + e.

use super::log_link::{exp_conjugate, exp_terms};
use super::spec::Link;
use super::{LossSpec, Predicts, RowGap};
use crate::device::{LossParams, LossTerms, MarginFormula, MarginKernel, RowSummary, Source};

pub(super) static SPEC: LossSpec = LossSpec {
    name: "gamma",
    formula: "with μ = exp z: ln(μ/y) + y/μ − 1",
    predicts: Predicts::Values,
    smoothness: Some(1.0),
    derivative_range: Some(|_, _| [f64::NEG_INFINITY, 1.0]),
    link: Link::Log { takes_zero: false, label: |_| 1.0 },
    margin_kernel: Some(|_| MarginKernel::new::<Gamma>(LossParams::NONE)),
    row_gap: Some(|z, _, alpha, _| row_gap(z[0], alpha[0].min(1.0))),
    ..LossSpec::DEFAULT
};

struct Gamma;

impl MarginFormula for Gamma {
    const SOURCES: &[Source] =
        &[wgsl!("loss/single_margin"), wgsl!("loss/log_link"), wgsl!("loss/gamma")];

    #[inline(always)]
    fn loss_terms(z: f32, _: usize, _: f32, _: RowSummary, _: LossParams) -> LossTerms {
        let terms = exp_terms(-z);
        LossTerms { derivative: -terms.derivative, ..terms }
    }
}

fn row_gap(z: f64, alpha: f64) -> RowGap {
    RowGap::new((-z).exp_m1() + z, exp_conjugate(-alpha) - alpha * z)
}
