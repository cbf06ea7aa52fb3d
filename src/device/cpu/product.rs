//! Matrix products, cut into tiles for the thread pool.
//!
//! A wide layer is cut along its weights' rows first, in the forward pass, the weight gradient and the
//! update alike, so that each core keeps to the same weights. Cores that share no cache would otherwise
//! spend much of a step passing weights back and forth.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::gemm::{OutputMode, multiply};

/// The fewest multiply-adds that are worth handing to another thread.
const MIN_TILE_WORK: usize = 1 << 21;
/// A tile keeps at least this many rows and columns, so that the GEMM's register blocks stay full.
const MIN_TILE_SIDE: usize = 64;
/// The fewest values that are worth a thread in an elementwise operation.
pub(super) const MIN_ELEMENTWISE_LEN: usize = 1 << 14;

/// A rectangle of a product's output, and the same rectangle of the activation derivatives.
pub(super) struct Tile<'a> {
    /// Its first row in the whole output.
    pub row: usize,
    /// Its first column in the whole output.
    pub col: usize,
    pub out: ArrayViewMut2<'a, f32>,
    pub derivatives: Option<ArrayViewMut2<'a, f32>>,
}

impl<'a> Tile<'a> {
    pub fn new(out: ArrayViewMut2<'a, f32>, derivatives: Option<ArrayViewMut2<'a, f32>>) -> Self {
        Self { row: 0, col: 0, out, derivatives }
    }

    /// Calls `work` in parallel on smaller tiles that cover this one. `depth` is the inner dimension.
    pub fn par_tiles(self, depth: usize, work: &(impl Fn(Tile<'_>) + Sync)) {
        let (rows, cols) = self.out.dim();
        // Each tile copies its columns of the right operand, which many rows repay.
        let by_rows = rows > cols || cols < 2 * MIN_TILE_SIDE;
        let (axis, len) = if by_rows { (Axis(0), rows) } else { (Axis(1), cols) };
        if (rows * cols).saturating_mul(depth) < 2 * MIN_TILE_WORK || len < 2 * MIN_TILE_SIDE {
            return work(self);
        }
        let at = (len / 2).next_multiple_of(if axis == Axis(0) { 6 } else { MIN_TILE_SIDE });
        let (first, second) = self.split(axis, at);
        rayon::join(|| first.par_tiles(depth, work), || second.par_tiles(depth, work));
    }

    /// Calls `work` in parallel on runs of whole rows that cover this tile.
    pub fn par_rows(self, work: &(impl Fn(Tile<'_>) + Sync)) {
        let rows = self.out.nrows();
        if rows < 2 || self.out.len() < 2 * MIN_ELEMENTWISE_LEN {
            return work(self);
        }
        let (first, second) = self.split(Axis(0), rows / 2);
        rayon::join(|| first.par_rows(work), || second.par_rows(work));
    }

    /// Where to cut the inner dimension in two, if the operands are much larger than this tile.
    pub fn split_k(&self, depth: usize) -> Option<usize> {
        let (rows, cols) = self.out.dim();
        (depth >= 2 * rows.max(cols) && (rows * cols).saturating_mul(depth) >= 2 * MIN_TILE_WORK)
            .then(|| (depth / 2).next_multiple_of(16))
    }

    fn split(self, axis: Axis, at: usize) -> (Self, Self) {
        let Self { row, col, out, derivatives } = self;
        let out = out.split_at(axis, at);
        let derivatives = derivatives.map(|derivatives| derivatives.split_at(axis, at)).unzip();
        let (next_row, next_col) = if axis == Axis(0) { (row + at, col) } else { (row, col + at) };
        (
            Self { row, col, out: out.0, derivatives: derivatives.0 },
            Self { row: next_row, col: next_col, out: out.1, derivatives: derivatives.1 },
        )
    }

    /// Computes this tile's rectangle of `a · b`.
    pub fn multiply(
        &mut self,
        a: ArrayView2<'_, f32>,
        b: ArrayView2<'_, f32>,
        mode: OutputMode<'_>,
    ) {
        let (rows, cols) = self.out.dim();
        let a = a.slice_axis_move(Axis(0), (self.row..self.row + rows).into());
        let b = b.slice_axis_move(Axis(1), (self.col..self.col + cols).into());
        multiply(self.out.view_mut(), a, b, mode);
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

/// `values *= factors`.
#[inline(always)]
pub(super) fn multiply_row(values: &mut [f32], factors: &[f32]) {
    for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
}
