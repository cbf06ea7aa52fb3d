//! Matrix products, cut into tiles for the thread pool.
//!
//! A wide layer is cut along its weights' rows first: forward, in its gradient and in the update. Each core then
//! keeps to the same weights. Cores that share no cache would otherwise spend much of a step passing them back and forth.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::gemm::{Ending, multiply};

/// The multiply-adds below which a tile is not worth handing to another thread.
const GRAIN: usize = 1 << 21;
/// A tile keeps at least this many rows and columns, or the GEMM's own blocking starves.
const LEAST: usize = 64;
/// The values worth a thread in an operation that only streams them.
pub(super) const STREAMED: usize = 1 << 14;

/// A rectangle of a product's output, and the same rectangle of a second matrix.
pub(super) struct Tile<'a> {
    pub row: usize,
    pub col: usize,
    pub out: ArrayViewMut2<'a, f32>,
    pub side: Option<ArrayViewMut2<'a, f32>>,
}

impl<'a> Tile<'a> {
    pub fn new(out: ArrayViewMut2<'a, f32>, side: Option<ArrayViewMut2<'a, f32>>) -> Self {
        Self { row: 0, col: 0, out, side }
    }

    /// Calls `work` on parts that cover this tile. Each output value costs `depth` multiply-adds.
    pub fn divide(self, depth: usize, work: &(impl Fn(Tile<'_>) + Sync)) {
        let (rows, cols) = self.out.dim();
        // Each tile copies its columns of the right operand, which many rows repay.
        let by_rows = rows > cols || cols < 2 * LEAST;
        let (axis, len) = if by_rows { (Axis(0), rows) } else { (Axis(1), cols) };
        if rows * cols * depth < 2 * GRAIN || len < 2 * LEAST {
            return work(self);
        }
        let at = (len / 2).next_multiple_of(if axis == Axis(0) { 6 } else { LEAST });
        let (first, second) = self.split(axis, at);
        rayon::join(|| first.divide(depth, work), || second.divide(depth, work));
    }

    /// Calls `work` on runs of whole rows that cover this tile.
    pub fn divide_rows(self, work: &(impl Fn(Tile<'_>) + Sync)) {
        let rows = self.out.nrows();
        if rows < 2 || self.out.len() < 2 * STREAMED {
            return work(self);
        }
        let (first, second) = self.split(Axis(0), rows / 2);
        rayon::join(|| first.divide_rows(work), || second.divide_rows(work));
    }

    /// Where to cut a sum of `depth` terms in two, if its factors are much larger than this tile.
    pub fn split_of_sum(&self, depth: usize) -> Option<usize> {
        let (rows, cols) = self.out.dim();
        (depth >= 2 * rows.max(cols) && rows * cols * depth >= 2 * GRAIN)
            .then(|| (depth / 2).next_multiple_of(16))
    }

    fn split(self, axis: Axis, at: usize) -> (Self, Self) {
        let Self { row, col, out, side } = self;
        let out = out.split_at(axis, at);
        let side = side.map(|side| side.split_at(axis, at)).unzip();
        let (next_row, next_col) = if axis == Axis(0) { (row + at, col) } else { (row, col + at) };
        (
            Self { row, col, out: out.0, side: side.0 },
            Self { row: next_row, col: next_col, out: out.1, side: side.1 },
        )
    }

    /// Puts its part of `a · b` into this tile.
    pub fn multiply(&mut self, a: ArrayView2<'_, f32>, b: ArrayView2<'_, f32>, how: Ending<'_>) {
        let (rows, cols) = self.out.dim();
        let a = a.slice_axis_move(Axis(0), (self.row..self.row + rows).into());
        let b = b.slice_axis_move(Axis(1), (self.col..self.col + cols).into());
        multiply(self.out.view_mut(), a, b, how);
    }
}

/// Row `index` of a matrix whose rows are contiguous.
#[inline(always)]
pub(super) fn row_mut<'a>(matrix: &'a mut ArrayViewMut2<'_, f32>, index: usize) -> &'a mut [f32] {
    matrix.row_mut(index).into_slice().expect("rows are contiguous")
}

/// `sum += row`.
#[inline(always)]
pub(super) fn add(sum: &mut [f32], row: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(row) {
        *sum += value;
    }
}
