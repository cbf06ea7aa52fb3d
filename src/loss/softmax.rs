//! The cross-entropy of the softmax.

use super::spec::x_ln_x;
use super::{LossSpec, Predicts, RowGap};
use crate::device::math::exp_negative;
use crate::device::{
    LossCurvature, LossHessianKernel, LossKernel, LossParams, LossTerms, MarginFormula,
    MarginKernel, RowSummary, Source,
};

pub(super) static SPEC: LossSpec = LossSpec {
    name: "softmax",
    formula: "ln Σⱼ exp zⱼ − z of the label",
    predicts: Predicts::Classes,
    is_likelihood: true,
    smoothness: Some(0.5),
    max_derivative: 1.0,
    margin_kernel: Some(|_| MarginKernel::new::<Softmax>(LossParams::NONE)),
    network_kernel: Some(|_| LossKernel {
        sources: &[wgsl!("loss/softmax_network")],
        row_loss,
        curvature: Some(LossCurvature { hessian: HESSIAN, gauss_newton: HESSIAN }),
        output: None,
        shape: 0.0,
    }),
    row_gap: Some(|z, label, alpha, _| row_gap(z, label, alpha)),
    ..LossSpec::DEFAULT
};

const HESSIAN: LossHessianKernel =
    LossHessianKernel { sources: &[wgsl!("loss/softmax_hessian")], row_hessian_product };

struct Softmax;

impl MarginFormula for Softmax {
    const SOURCES: &[Source] = &[wgsl!("loss/softmax")];
    const COUPLED: bool = true;

    #[inline(always)]
    fn summarize(margins: impl Iterator<Item = f32> + Clone, label: f32) -> RowSummary {
        let max_margin = margins.clone().fold(f32::MIN, f32::max);
        let mut sums = [0.0; 2];
        margins.enumerate().for_each(|(k, z)| {
            sums[usize::from(k == label as usize)] += exp_negative(z - max_margin)
        });
        let [other_exp_sum, label_exp] = sums;
        RowSummary { max_margin, other_exp_sum, exp_sum: other_exp_sum + label_exp }
    }

    #[inline(always)]
    fn loss_terms(z: f32, k: usize, label: f32, summary: RowSummary, _: LossParams) -> LossTerms {
        let RowSummary { max_margin, other_exp_sum, exp_sum } = summary;
        let p = exp_negative(z - max_margin) / exp_sum;
        match k == label as usize {
            true => LossTerms {
                loss: exp_sum.ln() + (max_margin - z),
                derivative: -other_exp_sum / exp_sum,
                curvature: p,
            },
            false => LossTerms { loss: 0.0, derivative: p, curvature: p },
        }
    }

    /// There is no closed form, so solvers take a damped step instead.
    #[inline(always)]
    fn dual_step(_: f32, _: f32, alpha: f32, _: f32, _: LossParams) -> f32 {
        alpha
    }
}

fn row_loss(scores: &mut [f32], targets: &[f32], scale: f32, _shape: f32) -> f32 {
    let label = targets[0] as usize;
    let label_score = scores[label];
    let max_score =
        scores.iter().fold(label_score, |max_score, &z| if z > max_score { z } else { max_score });
    let label_exp = exp_negative(label_score - max_score);
    let mut other_exp_sum = 0.0;
    scores.iter_mut().for_each(|z| *z = exp_negative(*z - max_score));
    // Storing one value between two vector loops would stall the second.
    scores.iter().enumerate().for_each(|(k, &z)| other_exp_sum += if k == label { 0.0 } else { z });
    let exp_sum = other_exp_sum + label_exp;
    let factor = scale / exp_sum;
    scores.iter_mut().for_each(|exp| *exp *= factor);
    scores[label] = -other_exp_sum * factor;
    exp_sum.ln() + (max_score - label_score)
}

fn row_hessian_product(
    vector: &mut [f32],
    scores: &[f32],
    _targets: &[f32],
    scale: f32,
    _shape: f32,
) {
    let max_score = scores.iter().copied().fold(f32::MIN, f32::max);
    let exps = || scores.iter().map(|z| exp_negative(z - max_score));
    let exp_sum: f32 = exps().sum();
    let mean = exps().zip(&*vector).map(|(exp, value)| exp * value).sum::<f32>() / exp_sum;
    exps().zip(vector).for_each(|(exp, value)| *value = exp * (scale / exp_sum) * (*value - mean));
}

/// The conjugate is the negative entropy of the probabilities that α gives.
fn row_gap(z: &[f64], label: f64, alpha: &[f64]) -> RowGap {
    let label = label as usize;
    let max_margin = z.iter().copied().fold(f64::MIN, f64::max);
    let loss = max_margin - z[label] + z.iter().map(|z| (z - max_margin).exp()).sum::<f64>().ln();
    let (mut label_probability, mut dual_part) = (1.0, 0.0);
    for class in (0..z.len()).filter(|&class| class != label) {
        let p = alpha[class].max(0.0);
        label_probability -= p;
        dual_part = dual_part + x_ln_x(p) - p * (z[class] - z[label]);
    }
    RowGap::new(loss, dual_part + x_ln_x(label_probability))
}
