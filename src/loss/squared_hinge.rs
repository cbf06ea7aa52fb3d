//! The square of the hinge.

use super::hinge::{Hinge, row_gap};
use super::{LossSpec, Predicts};
use crate::device::op::ProxParams;
use crate::device::{LossParams, MarginKernel};

const PARAMS: LossParams = LossParams { gamma: 0.5, cap: ProxParams::UNBOUNDED };

pub(super) static SPEC: LossSpec = LossSpec {
    name: "squared-hinge",
    formula: "max(0, 1 − k)²",
    predicts: Predicts::TwoClasses,
    smoothness: Some(2.0),
    max_derivative: f64::INFINITY,
    margin_kernel: Some(|_| MarginKernel::new::<Hinge>(PARAMS)),
    row_gap: Some(|z, label, alpha, _| row_gap(z[0], label, alpha[0], PARAMS)),
    ..LossSpec::DEFAULT
};
