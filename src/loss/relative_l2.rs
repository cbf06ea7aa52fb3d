//! The squared error relative to the prediction (Lehtinen et al. 2018).

use super::per_output::{OutputLoss, network_kernel};
use super::{LossSpec, Predicts};
use crate::device::Source;

pub(super) static SPEC: LossSpec = LossSpec {
    name: "relative-l2",
    formula: "e²/(z² + 0.01), with no gradient through the divisor",
    predicts: Predicts::Values,
    smoothness: None,
    max_derivative: f64::INFINITY,
    network_kernel: Some(|unit| network_kernel::<RelativeL2>((0.01 / (unit * unit)) as f32)),
    ..LossSpec::DEFAULT
};

struct RelativeL2;

impl OutputLoss for RelativeL2 {
    const SOURCE: Source = wgsl!("loss/relative_l2");

    fn terms(z: f32, y: f32, epsilon: f32) -> (f32, f32) {
        let ratio = (z - y) / (z * z + epsilon);
        ((z - y) * ratio, 2.0 * ratio)
    }
}
