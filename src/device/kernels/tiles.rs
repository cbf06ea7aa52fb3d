//! The tile table. Tiles follow from the device's class and the shape, never from timing, so
//! results repeat.

use crate::device::op::board;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceClass {
    Discrete,
    Integrated,
    /// Emulated on the CPU.
    Software,
}

impl DeviceClass {
    /// The workgroups it takes to keep a device of this class busy.
    fn groups_to_fill(self) -> usize {
        match self {
            Self::Discrete => 128,
            Self::Integrated | Self::Software => 16,
        }
    }

    /// The threads that share a chunk of an update. Each finds the chunk's tensor and works out its
    /// bias corrections. A GPU hides that behind memory traffic, but an emulator pays in full.
    pub(super) fn update_threads(self) -> usize {
        match self {
            Self::Discrete | Self::Integrated => 256,
            Self::Software => 8,
        }
    }

    /// The threads in a workgroup of the solvers' kernels. An emulator pays dearly for barriers.
    pub(super) fn threads(self) -> usize {
        if self == Self::Software { 8 } else { 256 }
    }

    /// The workgroups of a kernel whose threads stride over `items`. An emulator gives a thread at
    /// least `each` of them.
    pub(super) fn strided_groups(self, items: usize, each: usize) -> usize {
        let each = if self == Self::Software { each } else { 1 };
        items.div_ceil(self.threads() * each).clamp(1, board::GROUPS)
    }

    /// The threads that share a row whose loop has `usual` steps: at least `least`.
    pub(super) fn lanes(self, usual: usize, least: usize) -> usize {
        let wanted = match (self, usual) {
            (Self::Software, _) | (_, ..4) => 1,
            (_, ..32) => 8,
            (_, ..2048) => 32,
            _ => 256,
        };
        wanted.max(least).next_power_of_two()
    }

    /// The `vec4` columns that a workgroup sums over `rows` rows, and its threads for each.
    pub(super) fn column_strip(self, rows: usize) -> (usize, usize) {
        match self {
            Self::Software => (8, 1),
            _ if rows <= 32 => (64, 1),
            _ => (8, 32),
        }
    }

    /// A tenth of a second or less on the slowest member of the class.
    pub fn work_per_submit(self) -> u64 {
        match self {
            Self::Discrete => 1 << 36,
            Self::Integrated => 1 << 33,
            Self::Software => 1 << 28,
        }
    }
}

/// The part of a product that one workgroup computes, with a thread for each 4 × 4 of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    pub rows: usize,
    pub cols: usize,
}

impl Tile {
    const LARGE: Self = Self { rows: 64, cols: 64 };
    const SMALL: Self = Self { rows: 32, cols: 32 };
    const NARROW: Self = Self { rows: 64, cols: 16 };

    /// The large tile reuses each load most, and is taken when there are enough of them.
    pub fn choose(class: DeviceClass, rows: usize, cols: usize) -> Self {
        if cols <= Self::NARROW.cols {
            Self::NARROW
        } else if cols > Self::SMALL.cols && Self::LARGE.count(rows, cols) >= class.groups_to_fill()
        {
            Self::LARGE
        } else {
            Self::SMALL
        }
    }

    /// The smallest tile that spans whole rows of `cols`.
    pub fn spanning(cols: usize) -> Option<Self> {
        [Self::NARROW, Self::SMALL, Self::LARGE].into_iter().find(|tile| tile.cols >= cols)
    }

    pub fn count(self, rows: usize, cols: usize) -> usize {
        rows.div_ceil(self.rows) * cols.div_ceil(self.cols)
    }
}
