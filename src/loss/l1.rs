//! The absolute error.

use super::per_output::{OutputLoss, network_kernel};
use super::{LossSpec, Predicts, RowGap};
use crate::device::Source;

pub(super) static SPEC: LossSpec = LossSpec {
    name: "l1",
    formula: "|e|",
    predicts: Predicts::Values,
    smoothness: None,
    max_derivative: 1.0,
    // Losses are recorded in multiples of the unit's square.
    network_kernel: Some(|unit| network_kernel::<L1>((1.0 / unit) as f32)),
    row_gap: Some(|z, _, alpha, _| RowGap::new(z[0].abs(), -alpha[0].clamp(-1.0, 1.0) * z[0])),
    ..LossSpec::DEFAULT
};

struct L1;

impl OutputLoss for L1 {
    const SOURCE: Source = wgsl!("loss/l1");

    fn terms(z: f32, y: f32, slope: f32) -> (f32, f32) {
        (slope * (z - y).abs(), slope * (f32::from(z > y) - f32::from(z < y)))
    }
}
