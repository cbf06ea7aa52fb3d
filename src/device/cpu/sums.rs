//! Sums of a table's rows: the twins of `sum_dense.wgsl` and `scatter.wgsl`.
//!
//! Short runs of rows are summed in `f32`, and anything longer in `f64`.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::memory::{read, write};
use super::product::Tile;
use super::rows::{Entry, GRAIN, Locked, Rows, axpy};
use super::vectorized;
use crate::device::op::{Sums, board};

/// The longest run of rows that is summed in `f32`.
const RUN: usize = 256;
/// The most parts that a table is cut into, each with sums of its own.
const PARTS: usize = 16;

/// One table's share of a [`Sums`].
#[derive(Clone, Copy)]
struct Terms<'a> {
    rows: Rows<'a>,
    coefficients: &'a [f32],
    classes: usize,
    gram: bool,
}

pub(super) fn sums(op: &Sums<'_>) {
    let (coefficients, mut out) = (read(op.coefficients.buffer), write(op.out.buffer));
    let (out, classes) = (&mut out[op.out.range()], op.classes());
    let mut totals = Vec::new();
    for (table, count, span) in op.parts() {
        let (locked, sparse) = (Locked::new(table, op.list), table.sparse.is_some());
        let terms = Terms {
            rows: locked.rows(),
            coefficients: &coefficients[span.range()],
            classes,
            gram: op.gram,
        };
        if let Some(board) = op.deferred.filter(|_| op.lazy) {
            return terms.scatter_listing(
                count,
                &mut write(op.scratch.expect("room for marks")),
                &mut write(board)[board::LIST..],
                op.scale,
                out,
            );
        }
        if op.tables.len() == 1 && count <= RUN {
            out.fill(0.0);
            if sparse {
                terms.scatter(0..count, out)
            } else {
                terms.add_short(count, out)
            }
            break;
        }
        let work = count * table.mean_row() * classes;
        let parts = (work / GRAIN.max(4 * out.len())).clamp(1, PARTS).min(count);
        let part = |index: usize| {
            let (slots, mut sums) =
                (count * index / parts..count * (index + 1) / parts, vec![0.0; out.len()]);
            if sparse {
                terms.scatter(slots, &mut sums)
            } else {
                terms.add_long(slots, &mut sums)
            }
            sums
        };
        for sums in (0..parts).into_par_iter().map(part).collect::<Vec<Vec<f64>>>() {
            match totals.is_empty() {
                true => totals = sums,
                false => totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum),
            }
        }
    }
    out.iter_mut().zip(totals).for_each(|(out, total)| *out = total as f32);
    if op.gram && op.tables[0].sparse.is_some() {
        mirror(out, classes);
    }
    if op.scale != 1.0 {
        out.iter_mut().for_each(|sum| *sum *= op.scale);
    }
    if let Some((l2, x)) = op.ridge {
        axpy(out, l2, &read(x.buffer)[x.range()]);
    }
}

/// Makes each entry off the diagonal the sum of itself and its mirror image.
fn mirror(matrix: &mut [f32], width: usize) {
    for (row, column) in (0..width).flat_map(|row| (0..row).map(move |column| (row, column))) {
        matrix[row * width + column] += matrix[column * width + row];
        matrix[column * width + row] = matrix[row * width + column];
    }
}

impl Terms<'_> {
    fn scatter<T: From<f32> + std::ops::AddAssign>(self, slots: Range<usize>, sums: &mut [T]) {
        for slot in slots {
            let row = self.rows.sparse(slot);
            if self.gram || self.classes == 1 {
                let mut add = |entries: &[Entry], first: usize, factor: f32| {
                    for entry in entries {
                        sums[first + entry.column as usize] += (factor * entry.value).into();
                    }
                };
                match self.coefficients[slot] {
                    0.0 => {}
                    // Each pair of entries is taken once, and `mirror` does the rest.
                    factor if self.gram => row.iter().enumerate().for_each(|(at, entry)| {
                        add(&row[at..], entry.column as usize * self.classes, factor * entry.value)
                    }),
                    factor => add(row, 0, factor),
                }
                continue;
            }
            let factors = &self.coefficients[slot * self.classes..][..self.classes];
            for entry in row {
                let sums = sums[entry.column as usize * self.classes..].iter_mut();
                sums.zip(factors).for_each(|(sum, factor)| *sum += (factor * entry.value).into());
            }
        }
    }

    /// Lists the columns that the rows touch, and sums those alone.
    fn scatter_listing(
        self,
        count: usize,
        marks: &mut [f32],
        list: &mut [f32],
        scale: f32,
        out: &mut [f32],
    ) {
        let (len, list) =
            bytemuck::cast_slice_mut::<_, u32>(list).split_first_mut().expect("a count");
        let of = |column: u32| column as usize * self.classes..(column as usize + 1) * self.classes;
        let mut found = 0;
        for entry in (0..count).flat_map(|slot| self.rows.sparse(slot)) {
            let mark = &mut marks[entry.column as usize];
            if std::mem::replace(mark, -mark.abs()).is_sign_positive() {
                out[of(entry.column)].fill(0.0);
                list[found] = entry.column;
                found += 1;
            }
        }
        self.scatter(0..count, out);
        for &column in &list[..found] {
            marks[column as usize] = marks[column as usize].abs();
            out[of(column)].iter_mut().for_each(|sum| *sum *= scale);
        }
        *len = found as u32;
    }

    /// Few dense rows, which may be very wide.
    fn add_short(self, count: usize, sums: &mut [f32]) {
        let strip = (8 * GRAIN / count).next_multiple_of(64);
        if self.classes > 1 || sums.len() <= strip {
            return self.add(0..count, 0, sums);
        }
        sums.par_chunks_mut(strip)
            .enumerate()
            .for_each(|(index, sums)| self.add(0..count, index * strip, sums));
    }

    fn add_long(self, slots: Range<usize>, totals: &mut [f64]) {
        let mut sums = vec![0.0; totals.len()];
        for first in slots.clone().step_by(RUN) {
            self.add(first..slots.end.min(first + RUN), 0, &mut sums);
            totals
                .iter_mut()
                .zip(&mut sums)
                .for_each(|(total, sum)| *total += f64::from(std::mem::take(sum)));
        }
    }

    /// Adds dense rows, from `first_column` on.
    fn add(self, slots: Range<usize>, first_column: usize, sums: &mut [f32]) {
        if self.classes == 1 {
            return vectorized(
                #[inline(always)]
                || {
                    for slot in slots.filter(|&slot| self.coefficients[slot] != 0.0) {
                        axpy(sums, self.coefficients[slot], &self.rows.dense(slot)[first_column..]);
                    }
                },
            );
        }
        let (mut room, each) = (Vec::new(), if self.gram { 1 } else { self.classes });
        let factors = &self.coefficients[slots.start * each..slots.end * each];
        let factors = ArrayView2::from_shape((slots.len(), each), factors).expect("whole rows");
        let rows = self.rows.matrix(slots, &mut room);
        let weighted = self.gram.then(|| &rows * &factors);
        let sums = ArrayViewMut2::from_shape((rows.len_of(Axis(1)), self.classes), sums)
            .expect("whole columns");
        Tile::new(sums, None).multiply(
            rows.t(),
            weighted.as_ref().map_or(factors, |rows| rows.view()),
            true,
        );
    }
}
