//! The weighted Gram matrix of a shard's rows: the twin of `gram.wgsl`, and of `scatter.wgsl` on pairs of entries.
//!
//! The rows are cut into parts, each with a matrix of its own. A wide matrix has few parts, and threads share its strips.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::gemm::{OutputMode, multiply};
use super::mat_t_vec::{MAX_F32_ROWS, scale_and_add_ridge};
use super::memory::{ScratchBuffer, read, write};
use super::rows::{LockedShard, Rows, VALUES_PER_THREAD};
use super::vectorized;
use crate::Result;
use crate::counts::part_start;
use crate::device::op::{MatTVec, ShardTerms};

/// The rows of the result that one product fills.
const STRIP_ROWS: usize = 48;
const MAX_PARTS: usize = 16;
/// The most values in the matrices of all parts, unless there is only one.
const MAX_PART_VALUES: usize = 1 << 19;
/// The side of the squares in which the triangles are joined.
const TILE: usize = 32;

pub(super) fn gram(op: &MatTVec<'_>, scratch: &mut ScratchBuffer) -> Result<()> {
    let (width, len) = (op.shards[0].width, op.out.len);
    let is_sparse = op.shards[0].sparse.is_some();
    let work = op.coefficients.len.saturating_mul(op.shards[0].mean_row_len().pow(2));
    let parts = (work / VALUES_PER_THREAD.max(16 * len)).min(MAX_PART_VALUES / len);
    let parts = parts.min(op.coefficients.len / MAX_F32_ROWS);
    let parts = 1 << parts.clamp(1, MAX_PARTS).ilog2();

    // Sparse rows add one term at a time, so their sums are in `f64`.
    let part_words = if is_sparse { 2 * len } else { len };
    let scratch = scratch.take(parts * part_words)?;
    scratch.fill(0.0);
    let coefficients = read(op.coefficients.buffer);
    for ShardTerms { shard, rows: count, coefficients: span } in op.by_shard() {
        let locked = LockedShard::new(shard, op.row_indices);
        let (rows, coefficients) = (locked.rows(), &coefficients[span.range()]);
        scratch.par_chunks_mut(part_words).enumerate().for_each(|(part, sums)| {
            let positions = part_start(count, part, parts)..part_start(count, part + 1, parts);
            match is_sparse {
                true => add_sparse(rows, positions, coefficients, bytemuck::cast_slice_mut(sums)),
                false => add_dense(rows, positions, coefficients, sums),
            }
        });
    }

    let out = &mut write(op.out.buffer)[op.out.range()];
    let mut parts = scratch.chunks_exact(part_words);
    match is_sparse {
        true => out.fill(0.0),
        false => out.copy_from_slice(parts.next().expect("a part")),
    }
    for part in parts {
        match is_sparse {
            true => (out.iter_mut().zip(bytemuck::cast_slice::<_, f64>(part)))
                .for_each(|(sum, &term)| *sum += term as f32),
            false => out.iter_mut().zip(part).for_each(|(sum, term)| *sum += term),
        }
    }
    symmetrize(out, width, is_sparse);
    scale_and_add_ridge(op, out);
    Ok(())
}

/// Adds each pair of a row's entries once, on either side of the diagonal.
fn add_sparse(rows: Rows<'_>, positions: Range<usize>, coefficients: &[f32], sums: &mut [f64]) {
    for position in positions.filter(|&position| coefficients[position] != 0.0) {
        let row = rows.sparse(position);
        for (at, entry) in row.iter().enumerate() {
            let factor = f64::from(coefficients[position] * entry.value);
            let sums = &mut sums[entry.column as usize * rows.width..][..rows.width];
            for other in &row[at..] {
                sums[other.column as usize] += factor * f64::from(other.value);
            }
        }
    }
}

/// Adds to the lower triangle, and to a little of the upper one.
fn add_dense(rows: Rows<'_>, positions: Range<usize>, coefficients: &[f32], sums: &mut [f32]) {
    let width = rows.width;
    let mut sums = ArrayViewMut2::from_shape((width, width), sums).expect("a square");
    // Both factors are the rows times the roots of their coefficients, in panels that a product reads in order.
    let panel_len = MAX_F32_ROWS.min(positions.len().max(1)) * STRIP_ROWS;
    let mut panels = vec![0.0; width.div_ceil(STRIP_ROWS) * panel_len];
    let weighted = Vec::from_iter(positions.filter(|&position| coefficients[position] != 0.0));
    for chunk in weighted.chunks(MAX_F32_ROWS) {
        vectorized(
            #[inline(always)]
            || {
                for (at, &position) in chunk.iter().enumerate() {
                    let root = coefficients[position].sqrt();
                    let strips = rows.dense(position).chunks(STRIP_ROWS);
                    for (strip, panel) in strips.zip(panels.chunks_exact_mut(panel_len)) {
                        for (to, value) in panel[at * strip.len()..].iter_mut().zip(strip) {
                            *to = root * value;
                        }
                    }
                }
            },
        );
        let panel = |index: usize| {
            let columns = STRIP_ROWS.min(width - index * STRIP_ROWS);
            ArrayView2::from_shape((chunk.len(), columns), &panels[index * panel_len..])
                .expect("a whole panel")
        };
        let strips = Vec::from_iter(sums.axis_chunks_iter_mut(Axis(0), STRIP_ROWS).enumerate());
        strips.into_par_iter().rev().for_each(|(index, mut strip)| {
            for other in 0..=index {
                let (first, right) = (other * STRIP_ROWS, panel(other));
                let out = strip.slice_mut(s![.., first..first + right.ncols()]);
                multiply(out, panel(index).t(), right, OutputMode::Add);
            }
        });
    }
}

/// Completes the matrix. Dense rows have filled its lower triangle, and sparse rows parts of both.
fn symmetrize(matrix: &mut [f32], width: usize, is_sparse: bool) {
    for first_row in (0..width).step_by(TILE) {
        for first_column in (0..=first_row).step_by(TILE) {
            for row in first_row..width.min(first_row + TILE) {
                for column in first_column..row.min(first_column + TILE) {
                    let (below, above) = (row * width + column, column * width + row);
                    matrix[below] += if is_sparse { matrix[above] } else { 0.0 };
                    matrix[above] = matrix[below];
                }
            }
        }
    }
}
