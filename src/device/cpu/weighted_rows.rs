//! The sum of some rows of a shard, each times its coefficients, on one thread.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::gemm::{OutputMode, multiply};
use super::rows::{Rows, axpy};
use super::vectorized;
use crate::device::op::Entry;

#[derive(Clone, Copy)]
pub(super) struct WeightedRows<'a> {
    pub rows: Rows<'a>,
    /// The position of the row that the coefficients start at.
    pub first: usize,
    pub coefficients: &'a [f32],
    pub classes: usize,
}

impl WeightedRows<'_> {
    fn count(self) -> usize {
        self.coefficients.len() / self.classes
    }

    /// Overwrites `sums` with the sum. It adds in `f32`, so the rows should be few.
    pub fn sum(self, sums: &mut [f32]) {
        sums.fill(0.0);
        if self.rows.is_sparse() { self.add_sparse(sums) } else { self.add_dense(0, sums) }
    }

    pub fn add_sparse<T: Copy + From<f32> + std::ops::AddAssign + std::ops::Mul<Output = T>>(
        self,
        sums: &mut [T],
    ) {
        let add = |sums: &mut [T], entries: &[Entry], factor: f32| {
            let mut add =
                |entry: &Entry| sums[entry.column as usize] += T::from(factor) * entry.value.into();
            let (quads, rest) = entries.as_chunks::<4>();
            quads.iter().for_each(|quad| quad.iter().for_each(&mut add));
            rest.iter().for_each(add);
        };
        if self.classes == 1 {
            for (position, &factor) in
                (self.first..).zip(self.coefficients).filter(|(_, c)| **c != 0.0)
            {
                add(sums, self.rows.sparse(position), factor);
            }
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                for (position, factors) in
                    (self.first..).zip(self.coefficients.chunks_exact(self.classes))
                {
                    for entry in self.rows.sparse(position) {
                        let sums = sums[entry.column as usize * self.classes..].iter_mut();
                        sums.zip(factors)
                            .for_each(|(sum, factor)| *sum += (factor * entry.value).into());
                    }
                }
            },
        );
    }

    /// Overwrites only the columns of `out` that the sparse rows touch, and puts their count and indices in `list`.
    /// While it runs, the sign of a column's entry in `marks` says whether the column is listed.
    pub fn sum_touched_columns(
        self,
        marks: &mut [f32],
        list: &mut [f32],
        scale: f32,
        out: &mut [f32],
    ) {
        let (len, list) =
            bytemuck::cast_slice_mut::<_, u32>(list).split_first_mut().expect("a count");
        let indices_of =
            |column: u32| column as usize * self.classes..(column as usize + 1) * self.classes;
        if let &[coefficient] = self.coefficients {
            // One row holds a column at most once.
            let row = self.rows.sparse(self.first);
            for (entry, listed) in row.iter().zip(list) {
                (*listed, out[entry.column as usize]) =
                    (entry.column, coefficient * entry.value * scale);
            }
            *len = row.len() as u32;
            return;
        }
        let mut found = 0;
        for entry in (0..self.count()).flat_map(|position| self.rows.sparse(self.first + position))
        {
            let mark = &mut marks[entry.column as usize];
            if std::mem::replace(mark, -mark.abs()).is_sign_positive() {
                out[indices_of(entry.column)].fill(0.0);
                list[found] = entry.column;
                found += 1;
            }
        }
        self.add_sparse(out);
        for &column in &list[..found] {
            marks[column as usize] = marks[column as usize].abs();
            out[indices_of(column)].iter_mut().for_each(|sum| *sum *= scale);
        }
        *len = found as u32;
    }

    /// Adds dense rows to `sums`, which starts at `first_column`. With several classes that must be 0.
    pub fn add_dense(self, first_column: usize, sums: &mut [f32]) {
        if self.classes == 1 {
            return vectorized(
                #[inline(always)]
                || {
                    // Taking four rows at a time saves loads and stores of the sums. Terms are still added in order.
                    let (mut quad, mut count) = ([(0.0, &[][..]); 4], 0);
                    for (position, &factor) in (self.first..).zip(self.coefficients) {
                        quad[count] = (factor, &self.rows.dense(position)[first_column..]);
                        count += usize::from(factor != 0.0);
                        if count == 4 {
                            axpy_quad(sums, quad);
                            count = 0;
                        }
                    }
                    for &(factor, row) in &quad[..count] {
                        axpy(sums, factor, row);
                    }
                },
            );
        }
        let count = self.count();
        let width = sums.len() / self.classes;
        let factors = ArrayView2::from_shape((count, self.classes), self.coefficients);
        let factors = factors.expect("whole rows");
        let sums = ArrayViewMut2::from_shape((width, self.classes), sums).expect("whole columns");
        self.rows.with_matrix(self.first..self.first + count, |rows| {
            multiply(sums, rows.t(), factors, OutputMode::Add)
        });
    }
}

#[inline(always)]
fn axpy_quad(sums: &mut [f32], [(p, a), (q, b), (r, c), (s, d)]: [(f32, &[f32]); 4]) {
    let len = sums.len();
    let (a, b, c, d) = (&a[..len], &b[..len], &c[..len], &d[..len]);
    for at in 0..len {
        sums[at] = sums[at] + p * a[at] + q * b[at] + r * c[at] + s * d[at];
    }
}
