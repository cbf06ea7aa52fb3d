//! Weighted sums of rows: the twins of `sum_dense.wgsl`, `scatter.wgsl` and `shaders/kernels/pass`.
//!
//! A shard is cut into parts, which threads sum in `f64`. Within a part, short chunks of dense rows are summed in
//! `f32`.

use rayon::prelude::*;

use super::margin_loss::{PassLoss, step_of};
use super::mat_vec::{RowProducts, few_nonzeros, subtract_offsets};
use super::memory::{ScratchBuffer, read, write};
use super::rows::{LockedShard, Rows, VALUES_PER_THREAD, axpy};
use super::strips;
use super::weighted_rows::WeightedRows;
use crate::Result;
use crate::device::op::{Entry, MatTVec, Pass, RidgeTerm, RowTarget, ShardTerms, workspace};

/// The most rows that are summed in `f32`.
pub(super) const MAX_F32_ROWS: usize = 256;
/// The most parts that a shard is cut into, each with sums of its own.
const MAX_PARTS: usize = 16;

/// What a [`Pass`] needs to compute a chunk's coefficients just before it sums the chunk, while its rows are in cache.
struct PassInputs<'a> {
    x: &'a [f32],
    nonzeros: Option<&'a [Entry]>,
    offsets: Option<&'a [RowTarget]>,
    loss: Option<PassLoss<'a>>,
}

/// What all parts of one shard's sum have in common.
#[derive(Clone, Copy)]
struct ShardJob<'a> {
    rows: Rows<'a>,
    first_row: usize,
    classes: usize,
    pass: Option<&'a PassInputs<'a>>,
    part_rows: usize,
    /// The rows that are summed together before they are added to the part's totals.
    chunk_rows: usize,
    /// The length of the result.
    len: usize,
    /// Whether the parts' totals start from zero, and not from those of earlier shards.
    is_first_shard: bool,
}

/// The memory of some consecutive parts.
struct PartSlices<'a> {
    coefficients: &'a mut [f32],
    /// Empty unless the operation is a [`Pass`].
    products: &'a mut [f32],
    /// For each part, its totals in `f64`, then one chunk's sums.
    scratch: &'a mut [f32],
}

pub(super) fn mat_t_vec(op: &MatTVec<'_>, scratch: &mut ScratchBuffer) -> Result<()> {
    let ShardTerms { shard, rows: count, coefficients: span } =
        op.by_shard().next().expect("a shard");
    if strips::suits(op) {
        strips::sum(op);
        return Ok(());
    }
    if !op.touched_columns_only && (op.shards.len() > 1 || count > MAX_F32_ROWS) {
        return sum_in_parts(op, None, &mut [], scratch);
    }
    let coefficients = &read(op.coefficients.buffer)[span.range()];
    let out = &mut write(op.out.buffer)[op.out.range()];
    let locked = LockedShard::new(shard, op.row_indices);
    let rows = locked.rows();
    let classes = op.classes();
    let weighted = WeightedRows { rows, first: 0, coefficients, classes };
    if let Some(workspace) = op.deferred.filter(|_| op.touched_columns_only) {
        let mut marks = write(op.scratch.expect("a sparse shard has a scratch"));
        weighted.sum_touched_columns(
            &mut marks,
            &mut write(workspace)[workspace::LIST..],
            op.scale,
            out,
        );
        return Ok(());
    }
    // A few dense rows may be very wide, so threads take strips of the columns.
    let strip_width = (8 * VALUES_PER_THREAD / count).next_multiple_of(64);
    if rows.is_sparse() || classes > 1 || out.len() <= strip_width {
        weighted.sum(out);
    } else {
        out.par_chunks_mut(strip_width).enumerate().for_each(|(index, sums)| {
            sums.fill(0.0);
            weighted.add_dense(index * strip_width, sums);
        });
    }
    scale_and_add_ridge(op, out);
    Ok(())
}

pub(super) fn pass(op: &Pass<'_>, scratch: &mut ScratchBuffer) -> Result<()> {
    let x = &read(op.x.buffer)[op.x.range()];
    let mut products = write(op.products.buffer);
    let buffer = op.loss.map(|loss| loss.targets).or(op.offsets);
    let targets = buffer.map(read);
    let targets = buffer
        .zip(targets.as_ref())
        .map(|(buffer, words)| bytemuck::cast_slice(&words[..buffer.len()]));
    let z = op.loss.filter(|loss| loss.query.direction().is_some()).map(|loss| read(loss.z.buffer));
    let loss = op.loss.zip(targets).map(|(op, targets)| PassLoss {
        op,
        targets,
        z: z.as_ref().map(|z| &z[..]),
        step: step_of(op.query),
    });
    let nonzeros = few_nonzeros(&op.mat_t_vec.shards[0], op.products.len, x);
    let pass = PassInputs {
        x,
        nonzeros: nonzeros.as_deref(),
        offsets: targets.filter(|_| op.offsets.is_some()),
        loss,
    };
    sum_in_parts(&op.mat_t_vec, Some(&pass), &mut products[op.products.range()], scratch)
}

fn sum_in_parts(
    op: &MatTVec<'_>,
    pass: Option<&PassInputs<'_>>,
    mut products: &mut [f32],
    scratch: &mut ScratchBuffer,
) -> Result<()> {
    let len = op.out.len;
    let row_len = op.shards[0].mean_row_len();
    let work = op.coefficients.len.saturating_mul(row_len);
    // Each part has totals to clear and to add up. One of those costs as much as a sparse entry, or several dense ones.
    let totals_work = len * if op.shards[0].sparse.is_some() { 1 } else { 8 };
    let parts =
        (work / VALUES_PER_THREAD).min((work / totals_work).isqrt() & !1).clamp(1, MAX_PARTS);

    let scratch_per_part = (3 * len).next_multiple_of(16);
    let scratch = scratch.take(parts * scratch_per_part)?;
    let mut coefficients = write(op.coefficients.buffer);
    for (index, ShardTerms { shard, rows: count, coefficients: span }) in op.by_shard().enumerate()
    {
        let locked = LockedShard::new(shard, op.row_indices);
        let job = ShardJob {
            rows: locked.rows(),
            first_row: shard.first_row,
            classes: op.classes(),
            pass,
            part_rows: count.div_ceil(parts),
            chunk_rows: if pass.is_some() {
                (VALUES_PER_THREAD / row_len).clamp(16, MAX_F32_ROWS)
            } else {
                MAX_F32_ROWS
            },
            len,
            is_first_shard: index == 0,
        };
        let products = products.split_off_mut(..span.len).unwrap_or_default();
        job.sum_parts(
            0,
            parts,
            PartSlices { coefficients: &mut coefficients[span.range()], products, scratch },
        );
    }
    drop(coefficients);
    let out = &mut write(op.out.buffer)[op.out.range()];
    let add_parts = |(chunk, out): (usize, &mut [f32])| {
        for (first, out) in (chunk * VALUES_PER_THREAD..).step_by(64).zip(out.chunks_mut(64)) {
            let mut sums = [0.0; 64];
            for part in scratch.chunks_exact(scratch_per_part) {
                let totals: &[f64] = bytemuck::cast_slice(&part[2 * first..][..2 * out.len()]);
                sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += total);
            }
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum as f32);
        }
    };
    match len <= VALUES_PER_THREAD {
        true => add_parts((0, out)),
        false => out.par_chunks_mut(VALUES_PER_THREAD).enumerate().for_each(add_parts),
    }
    scale_and_add_ridge(op, out);
    Ok(())
}

pub(super) fn scale_and_add_ridge(op: &MatTVec<'_>, out: &mut [f32]) {
    if op.scale != 1.0 {
        out.iter_mut().for_each(|sum| *sum *= op.scale);
    }
    if let Some(RidgeTerm { factor, vector }) = op.ridge {
        axpy(out, factor, &read(vector.buffer)[vector.range()]);
    }
}

impl ShardJob<'_> {
    /// Sums `parts` parts in parallel, starting with the row at position `first`.
    fn sum_parts(self, first: usize, parts: usize, mut slices: PartSlices<'_>) {
        if parts == 1 {
            return self.sum_part(first, slices);
        }
        let half = parts / 2;
        let coefficient_count = half * self.part_rows * self.classes;
        let scratch_len = half * (slices.scratch.len() / parts);
        let head = PartSlices {
            coefficients: take_up_to(&mut slices.coefficients, coefficient_count),
            products: take_up_to(&mut slices.products, coefficient_count),
            scratch: take_up_to(&mut slices.scratch, scratch_len),
        };
        rayon::join(
            || self.sum_parts(first, half, head),
            || self.sum_parts(first + half * self.part_rows, parts - half, slices),
        );
    }

    fn sum_part(self, first: usize, slices: PartSlices<'_>) {
        let Self { rows, classes, .. } = self;
        let PartSlices { coefficients, mut products, scratch } = slices;
        let (totals, sums) = scratch[..3 * self.len].split_at_mut(2 * self.len);
        let totals: &mut [f64] = bytemuck::cast_slice_mut(totals);
        if self.is_first_shard {
            totals.fill(0.0);
        }
        let end = first + coefficients.len() / classes;
        // The rows whose terms are in `sums`.
        let mut summed = 0;
        let chunks = coefficients.chunks_mut(self.chunk_rows * classes);
        for (first, coefficients) in (first..).step_by(self.chunk_rows).zip(chunks) {
            let products = products.split_off_mut(..coefficients.len()).unwrap_or_default();
            let loss = self.pass.and_then(|pass| pass.loss.as_ref());
            if let Some(loss) = loss {
                self.fill_products(first, products);
                loss.fill(self.first_row + first, products, coefficients);
            }
            let weighted = WeightedRows { rows, first, coefficients, classes };
            if rows.is_sparse() {
                weighted.add_sparse(totals);
            } else {
                if summed == 0 {
                    sums.fill(0.0);
                }
                weighted.add_dense(0, sums);
                summed += self.chunk_rows;
                if summed + self.chunk_rows > MAX_F32_ROWS || first + self.chunk_rows >= end {
                    totals
                        .iter_mut()
                        .zip(&*sums)
                        .for_each(|(total, &sum)| *total += f64::from(sum));
                    summed = 0;
                }
            }
            // The sum reads every value in order, so it is the quicker to bring the rows into cache.
            if loss.is_none() {
                self.fill_products(first, products);
            }
        }
    }

    /// In a [`Pass`], finds the products of the rows from position `first` on.
    fn fill_products(self, first: usize, products: &mut [f32]) {
        let Self { rows, classes, .. } = self;
        let Some(&PassInputs { x, nonzeros, offsets, .. }) = self.pass else { return };
        RowProducts { rows, x, nonzeros, classes, squared: false }.fill(first, products);
        if let Some(targets) = offsets {
            subtract_offsets(rows, targets, self.first_row + first, classes, products)
                .for_each(drop);
        }
    }
}

/// Splits off the first `len` values, or all if there are fewer.
fn take_up_to<'a>(slice: &mut &'a mut [f32], len: usize) -> &'a mut [f32] {
    slice.split_off_mut(..len.min(slice.len())).expect("within its length")
}
