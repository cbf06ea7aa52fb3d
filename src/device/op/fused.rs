//! Narrow layers taken forward, through the loss and back as one operation, with their values kept
//! on chip.

use super::Scoring;
use crate::device::{ActivationKernel, Buffer};

/// Leaves `gain` times the layers' gradient in parts, one for each share of the rows.
pub(crate) struct Fused<'a> {
    pub input: FusedInput<'a>,
    pub weights: &'a Buffer,
    pub layers: &'a [Narrow],
    /// Of every layer but the last.
    pub activation: ActivationKernel,
    pub scoring: Scoring<'a>,
    /// Whether values are kept in `f16`, the input's too. The scores never are.
    pub half: bool,
    pub gain: f32,
    pub parts: &'a Parts,
    /// Whether the gradient is added to what the parts hold.
    pub accumulate: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum FusedInput<'a> {
    /// The rows that the scoring's order lists.
    Table(&'a Buffer),
    /// An earlier layer's output and slopes, with padded rows. Its deltas replace the output.
    Hidden { values: &'a Buffer, slopes: &'a Buffer },
}

/// A layer of a fused pass.
#[derive(Clone, Copy)]
pub(crate) struct Narrow {
    /// Where its weights lie.
    pub start: usize,
    pub inputs: usize,
    pub units: usize,
}

impl Narrow {
    const MOST_UNITS: usize = 128;
    const MOST_INPUTS: usize = 256;
    /// Four rows fill the 16 KiB of workgroup memory that every device has.
    const MOST_QUADS: usize = 256;

    /// Whether these layers can be fused.
    pub fn fit(layers: &[Self]) -> bool {
        let (_, held, scored) = Self::on_chip(layers);
        let is_narrow = |l: &Self| l.units <= Self::MOST_UNITS && l.inputs <= Self::MOST_INPUTS;
        layers.iter().all(is_narrow) && held + scored <= Self::MOST_QUADS
    }

    /// The fours of values that a row of `width` takes on chip.
    pub fn pitch(width: usize) -> usize {
        width.div_ceil(4) | 1
    }

    /// Those that it takes for the widest input, for that and every layer's sums, and for the scores.
    pub fn on_chip(layers: &[Self]) -> (usize, usize, usize) {
        let widest = layers.iter().map(|layer| Self::pitch(layer.inputs)).max().unwrap_or(0);
        let sums = layers.iter().map(|layer| Self::pitch(layer.units));
        (widest, widest + sums.clone().sum::<usize>(), sums.clone().next_back().unwrap_or(0))
    }
}

/// The end of a gradient, as planes that are yet to be added up.
#[derive(Clone)]
pub(crate) struct Parts {
    pub planes: Buffer,
    pub count: usize,
    /// The values in each, laid out as the weights are.
    pub len: usize,
    /// The most rows in one operation.
    pub rows: usize,
}

impl Parts {
    /// The most that an update adds up as it reads them. More take a kernel of their own, whose threads
    /// share each value's sum.
    pub const MOST_IN_UPDATE: usize = 32;
}
