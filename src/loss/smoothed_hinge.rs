//! The hinge, with its corner rounded over a width of 1.

use super::hinge::{Hinge, row_gap};
use super::{LossSpec, Predicts};
use crate::device::{LossParams, MarginKernel};

const PARAMS: LossParams = LossParams { gamma: 1.0, cap: 1.0 };

pub(super) static SPEC: LossSpec = LossSpec {
    name: "smoothed-hinge",
    formula: "with s = max(0, 1 − k): ½s² where s ≤ 1, else s − ½",
    predicts: Predicts::TwoClasses,
    smoothness: Some(1.0),
    max_derivative: 1.0,
    margin_kernel: Some(|_| MarginKernel::new::<Hinge>(PARAMS)),
    row_gap: Some(|z, label, alpha, _| row_gap(z[0], label, alpha[0], PARAMS)),
    ..LossSpec::DEFAULT
};
