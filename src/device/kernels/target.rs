//! What lowering must know of a device.

use super::Tiles;
use crate::device::{Limits, Source};

#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// The most words in a binding, a multiple of [`ALIGNMENT`](super::ALIGNMENT).
    pub binding: usize,
    pub tiles: Tiles,
    pub offers: Offers,
}

/// What a device has, which may be more than every device has.
#[derive(Clone, Copy)]
pub(crate) struct Offers {
    /// The words of workgroup memory.
    pub on_chip: usize,
    /// The storage bindings of one kernel.
    pub bindings: usize,
    /// The fewest threads in a subgroup; 1 without subgroups.
    pub subgroup: usize,
    pub matrices: Option<Matrices>,
}

/// Cooperative matrices with `f16` factors and `f32` sums.
#[derive(Clone, Copy)]
pub(crate) struct Matrices {
    /// 8 or 16.
    pub side: usize,
    /// The most threads in a subgroup.
    pub subgroup: usize,
}

impl Offers {
    /// wgpu's default limits, and no optional feature.
    pub const PORTABLE: Self = Self { on_chip: 1 << 12, bindings: 8, subgroup: 1, matrices: None };
}

impl Target {
    pub fn limits(self) -> Limits {
        Limits {
            binding: self.binding,
            work_per_submit: 1 << self.tiles.submit_bits,
            queued: true,
            parts: 2 * self.tiles.fill,
            part_rows: 8,
            pace: self.tiles.pace,
        }
    }

    /// The files that define `team_sum`, and their `REACH`.
    pub(super) fn reduction(self) -> ([Source; 2], usize) {
        match self.offers.subgroup.min(self.tiles.shuffles) {
            1 => ([wgsl!("common/reduce"), wgsl!("common/exchange_shared")], 16),
            reach => ([wgsl!("common/reduce"), wgsl!("common/exchange_shuffled")], reach),
        }
    }
}
