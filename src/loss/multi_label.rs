//! The binary cross-entropy of each of several labels.

use super::per_output::{OutputLoss, network_kernel};
use super::{LossSpec, Predicts};
use crate::device::Source;
use crate::device::math::exp_negative;

pub(super) static SPEC: LossSpec = LossSpec {
    name: "multi-label",
    formula: "ln(1 + exp z) − y·z, for each label",
    predicts: Predicts::Labels,
    is_likelihood: true,
    smoothness: Some(0.25),
    max_derivative: 1.0,
    network_kernel: Some(|_| network_kernel::<MultiLabel>(0.0)),
    ..LossSpec::DEFAULT
};

struct MultiLabel;

impl OutputLoss for MultiLabel {
    const SOURCE: Source = wgsl!("loss/multi_label");

    fn terms(z: f32, y: f32, _: f32) -> (f32, f32) {
        let e = exp_negative(-z.abs());
        let (miss, tail) = if z >= 0.0 { (1.0 - y, -e) } else { (-y, e) };
        (miss * z + e.ln_1p(), miss + tail / (1.0 + e))
    }
}
