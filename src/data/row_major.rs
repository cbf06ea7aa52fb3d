//! Copying a caller's matrix of any layout into rows of `f32`.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use rayon::prelude::*;

/// The rows that are filled together. Reading this many of a column at a time keeps a transposition in cache.
const BLOCK_ROWS: usize = 64;
const MIN_VALUES_PER_THREAD: usize = 1 << 16;

pub(super) fn to_rows<T: Copy + Sync>(
    matrix: ArrayView2<'_, T>,
    convert: impl Fn(T) -> f32 + Sync,
) -> Array2<f32> {
    let mut values = vec![0.0; matrix.len()];
    crate::memory::prefer_huge_pages(&mut values);
    let block_len = BLOCK_ROWS * matrix.ncols().max(1);
    let blocks =
        values.par_chunks_mut(block_len).with_min_len(MIN_VALUES_PER_THREAD.div_ceil(block_len));
    blocks.enumerate().for_each(|(block, to)| {
        let from =
            matrix.slice(s![block * BLOCK_ROWS..matrix.nrows().min((block + 1) * BLOCK_ROWS), ..]);
        let mut to = ArrayViewMut2::from_shape(from.dim(), to).expect("whole rows");
        let assign = |to: &mut f32, &from: &T| *to = convert(from);
        if from.strides()[0].abs() < from.strides()[1].abs() {
            let columns = to.columns_mut().into_iter().zip(from.columns());
            columns.for_each(|(mut to, from)| to.zip_mut_with(&from, assign));
        } else {
            to.zip_mut_with(&from, assign);
        }
    });
    Array2::from_shape_vec(matrix.dim(), values).expect("its size")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gives_the_same_rows() {
        let matrix = Array2::from_shape_fn((150, 70), |(row, column)| (100 * row + column) as f64);
        for view in
            [matrix.view(), matrix.t(), matrix.slice(s![..;-2, 1..;3]), matrix.slice(s![.., ..0])]
        {
            let rows = to_rows(view, |value| value as f32);
            assert!(rows.is_standard_layout());
            assert_eq!(rows, view.mapv(|value| value as f32));
        }
    }
}
