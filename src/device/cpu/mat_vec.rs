//! The products of a shard's rows with a vector: the twin of `product.wgsl`.

use ndarray::{ArrayView2, ArrayViewMut2};
use rayon::prelude::*;

use super::gemm::{OutputMode, multiply};
use super::margin_loss::BatchRow;
use super::memory::{read, write};
use super::rows::{LockedShard, Rows, VALUES_PER_THREAD, axpy};
use super::vectorized;
use crate::device::op::{Entry, MatVec, RowTarget, Shard};

/// A vector is mostly zeros if it has this many entries for each that is not, in a product with at least as many rows.
const MOSTLY_ZEROS: usize = 32;

/// The entries of `x` that are not zero, if reading only those would speed up its products with `rows` rows of a shard.
pub(super) fn few_nonzeros(shard: &Shard, rows: usize, x: &[f32]) -> Option<Vec<Entry>> {
    if x.len() != shard.width
        || rows < MOSTLY_ZEROS
        || rows * shard.mean_row_len() < VALUES_PER_THREAD.max(x.len())
    {
        return None;
    }
    let most = if shard.sparse.is_some() { 0 } else { x.len() / MOSTLY_ZEROS };
    let nonzeros = (0..).zip(x).filter(|(_, value)| **value != 0.0);
    (nonzeros.clone().nth(most).is_none())
        .then(|| nonzeros.map(|(column, &value)| Entry { column, value }).collect())
}

#[derive(Clone, Copy)]
pub(super) struct RowProducts<'a> {
    pub rows: Rows<'a>,
    pub x: &'a [f32],
    /// See [`few_nonzeros`].
    pub nonzeros: Option<&'a [Entry]>,
    pub classes: usize,
    pub squared: bool,
}

impl RowProducts<'_> {
    /// Fills `out` with the products of the rows from position `first` on, on one thread.
    pub fn fill(self, first: usize, out: &mut [f32]) {
        let Self { rows, x, nonzeros, classes, squared } = self;
        let positions = first..first + out.len() / classes;
        match nonzeros {
            Some([]) => return out.fill(0.0),
            Some(nonzeros) => {
                return positions
                    .zip(out)
                    .for_each(|(at, out)| *out = sparse_dot(nonzeros, rows.dense(at)));
            }
            None => {}
        }
        if !rows.is_sparse() && classes > 1 {
            let out =
                ArrayViewMut2::from_shape((positions.len(), classes), out).expect("whole rows");
            let x = ArrayView2::from_shape((rows.width, classes), x).expect("whole columns");
            return rows.with_matrix(positions, |rows| multiply(out, rows, x, OutputMode::Replace));
        }
        if rows.is_sparse() && classes == 1 && !squared {
            return positions
                .zip(out)
                .for_each(|(position, out)| *out = sparse_dot(rows.sparse(position), x));
        }
        vectorized(
            #[inline(always)]
            || {
                for (position, out) in positions.zip(out.chunks_exact_mut(classes)) {
                    match (rows.is_sparse(), squared) {
                        (false, false) => out[0] = dot(rows.dense(position), x, |a| a),
                        (false, true) => out[0] = dot(rows.dense(position), x, |a| a * a),
                        (true, false) => sparse_dot_classes(rows.sparse(position), x, out, |a| a),
                        (true, true) => {
                            sparse_dot_classes(rows.sparse(position), x, out, |a| a * a)
                        }
                    }
                }
            },
        );
    }
}

pub(super) fn mat_vec(op: &MatVec<'_>) {
    let locked = LockedShard::new(op.shard, op.row_indices);
    let rows = locked.rows();
    let classes = op.classes;
    let x = read(op.x.buffer);
    let out = &mut write(op.out.buffer)[op.out.range()];
    let x = &x[op.x.range()];
    let is_whole = op.row_indices.is_none() && !op.squared;
    let nonzeros = is_whole.then(|| few_nonzeros(op.shard, out.len(), x)).flatten();
    let products =
        RowProducts { rows, x, nonzeros: nonzeros.as_deref(), classes, squared: op.squared };
    let chunk_rows =
        VALUES_PER_THREAD.div_ceil(op.shard.mean_row_len()).max(if classes > 1 { 64 } else { 1 });
    let fill = |(index, out): (usize, &mut [f32])| products.fill(index * chunk_rows, out);
    match out.len() < 2 * chunk_rows * classes {
        true => fill((0, out)),
        false => out.par_chunks_mut(chunk_rows * classes).enumerate().for_each(fill),
    }
    let Some(buffer) = op.targets else { return };
    let targets = read(buffer);
    let targets = bytemuck::cast_slice(&targets[..buffer.len()]);
    let mut margins = subtract_offsets(rows, targets, op.shard.first_row, classes, out);
    match &op.derivatives {
        Some(derivatives) => {
            let mut stored = derivatives.stored.map(write);
            let stored = stored.as_mut().map(|stored| &mut stored[..]);
            (derivatives.loss.loss_derivatives)(derivatives, stored, &mut margins);
        }
        None => margins.for_each(drop),
    }
}

/// Turns each row's products into margins as the iterator reaches it. `targets` covers the whole data set, in which
/// `rows` are counted from `first_row`.
pub(super) fn subtract_offsets<'a>(
    rows: Rows<'a>,
    targets: &'a [RowTarget],
    first_row: usize,
    classes: usize,
    products: &'a mut [f32],
) -> impl Iterator<Item = BatchRow<'a>> {
    products.chunks_exact_mut(classes).enumerate().map(move |(position, margins)| {
        let index = first_row + rows.index(position);
        let target = targets[index];
        margins.iter_mut().for_each(|z| *z -= target.offset);
        BatchRow { margins, target, index }
    })
}

/// The loops are plain ones, since an iterator's `fold` that is not inlined is not vectorised.
#[inline(always)]
fn dot(row: &[f32], x: &[f32], transform: impl Fn(f32) -> f32) -> f32 {
    let (row_chunks, row_rest) = row.as_chunks::<32>();
    let (x_chunks, x_rest) = x.as_chunks::<32>();
    let (mut wide, mut sums) = ([0.0; 32], [0.0; 4]);
    for (a, x) in row_chunks.iter().zip(x_chunks) {
        for lane in 0..32 {
            wide[lane] += transform(a[lane]) * x[lane];
        }
    }
    for (a, x) in row_rest.as_chunks::<4>().0.iter().zip(x_rest.as_chunks::<4>().0) {
        for lane in 0..4 {
            sums[lane] += transform(a[lane]) * x[lane];
        }
    }
    if !row_chunks.is_empty() {
        // If the compiler sees how the lanes are added up, it makes the first loop two lanes wide.
        for quad in std::hint::black_box(wide).as_chunks::<4>().0 {
            for lane in 0..4 {
                sums[lane] += quad[lane];
            }
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// Gather instructions are no faster than these loads. Four independent sums hide the latency of each addition.
#[inline(always)]
fn sparse_dot(row: &[Entry], x: &[f32]) -> f32 {
    let (quads, rest) = row.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for quad in quads {
        for (sum, entry) in sums.iter_mut().zip(quad) {
            *sum += entry.value * x[entry.column as usize];
        }
    }
    rest.iter().for_each(|entry| sums[0] += entry.value * x[entry.column as usize]);
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

#[inline(always)]
fn sparse_dot_classes(row: &[Entry], x: &[f32], out: &mut [f32], transform: impl Fn(f32) -> f32) {
    out.fill(0.0);
    for entry in row {
        axpy(out, transform(entry.value), &x[entry.column as usize * out.len()..]);
    }
}
