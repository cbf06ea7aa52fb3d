//! The square loss, which is Huber's with a δ past every error.

use super::huber::{Huber, row_gap};
use super::regression::{margin_kernel, network_kernel};
use super::{LossSpec, Predicts};
use crate::device::op::ProxParams;

const DELTA: f32 = ProxParams::UNBOUNDED;

pub(super) static SPEC: LossSpec = LossSpec {
    name: "square",
    formula: "½e²",
    predicts: Predicts::Values,
    smoothness: Some(1.0),
    max_derivative: f64::INFINITY,
    margin_kernel: Some(|_| margin_kernel::<Huber>(DELTA)),
    network_kernel: Some(|_| network_kernel::<Huber>(DELTA)),
    row_gap: Some(|z, _, alpha, _| row_gap(z[0], alpha[0], DELTA.into())),
    ..LossSpec::DEFAULT
};
