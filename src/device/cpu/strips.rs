//! Weighted sums of wide dense rows for several classes. Parts of the rows would each need long totals, so threads take
//! strips of the columns.

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use super::gemm::{OutputMode, multiply};
use super::mat_t_vec::{MAX_F32_ROWS, scale_and_add_ridge};
use super::memory::{read, write};
use super::rows::LockedShard;
use crate::device::op::{MatTVec, ShardTerms};

/// The columns in a strip, and the fewest strips that rows are cut into.
const STRIP_WIDTH: usize = 1024;
const MIN_STRIPS: usize = 4;
/// The rows of a strip that are read side by side. They are few enough for the hardware to prefetch each.
const STRIP_DEPTH: usize = 16;

pub(super) fn suits(op: &MatTVec<'_>) -> bool {
    let shard = &op.shards[0];
    shard.sparse.is_none()
        && shard.width >= MIN_STRIPS * STRIP_WIDTH
        && op.classes() > 1
        && op.row_indices.is_none()
}

pub(super) fn sum(op: &MatTVec<'_>) {
    let (classes, coefficients) = (op.classes(), read(op.coefficients.buffer));
    let out = &mut write(op.out.buffer)[op.out.range()];
    // Within a strip, these go class by class.
    let mut totals = vec![0.0; out.len()];
    for ShardTerms { shard, rows: count, coefficients: span } in op.by_shard() {
        let locked = LockedShard::new(shard, None);
        let (rows, factors) = (locked.rows(), &coefficients[span.range()]);
        let factors = ArrayView2::from_shape((count, classes), factors).expect("whole rows");
        totals.par_chunks_mut(STRIP_WIDTH * classes).enumerate().for_each(|(strip, totals)| {
            let columns = strip * STRIP_WIDTH..strip * STRIP_WIDTH + totals.len() / classes;
            let mut sums = Array2::zeros((classes, columns.len()));
            for first in (0..count).step_by(STRIP_DEPTH) {
                let end = count.min(first + STRIP_DEPTH);
                rows.with_matrix(first..end, |rows| {
                    let (factors, rows) =
                        (factors.slice(s![first..end, ..]), rows.slice(s![.., columns.clone()]));
                    multiply(
                        sums.view_mut(),
                        factors.t(),
                        rows,
                        OutputMode::add_if(first % MAX_F32_ROWS > 0),
                    );
                });
                if end % MAX_F32_ROWS == 0 || end == count {
                    let sums = sums.as_slice().expect("the standard layout");
                    totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += f64::from(sum));
                }
            }
        });
    }
    let strips =
        out.par_chunks_mut(STRIP_WIDTH * classes).zip(totals.par_chunks(STRIP_WIDTH * classes));
    strips.for_each(|(out, totals)| {
        for (class, totals) in totals.chunks_exact(totals.len() / classes).enumerate() {
            out.chunks_exact_mut(classes)
                .zip(totals)
                .for_each(|(out, &total)| out[class] = total as f32);
        }
    });
    scale_and_add_ridge(op, out);
}
