//! The Cholesky factor of a matrix whose rows come and go. Adding or removing one costs as much as a solve.

use rayon::prelude::*;

use super::simd::{axpy, dot};
use crate::device::vectorized;

/// No pivot is less than this fraction of its entry on the diagonal, which rounding may have left too small.
const MIN_PIVOT: f64 = 1e-7;
/// The new rows that one thread reduces together, so that it reads each earlier row once.
const BLOCK_ROWS: usize = 8;
/// The new rows that are reduced before any is completed.
const PANEL_ROWS: usize = 64;

/// L, for which L·Lᵀ is the part of a symmetric matrix in the rows and columns of `members`.
#[derive(Default)]
pub(super) struct Cholesky {
    pub members: Vec<usize>,
    /// Each row of L, up to the diagonal.
    rows: Vec<Vec<f64>>,
}

impl Cholesky {
    /// Adds members. `entry` gives the whole matrix.
    pub fn extend(&mut self, added: &[usize], entry: impl Fn(usize, usize) -> f64 + Sync) {
        for panel in added.chunks(PANEL_ROWS) {
            let known = self.members.len();
            self.members.extend(panel);
            let row = |at: usize| {
                Vec::from_iter(self.members[..=at].iter().map(|&k| entry(self.members[at], k)))
            };
            let mut rows = Vec::from_iter((known..self.members.len()).map(row));
            let blocks = rows.par_chunks_mut(BLOCK_ROWS).with_min_len(if known < 256 {
                PANEL_ROWS
            } else {
                1
            });
            blocks.for_each(|block| substitute(&self.rows, 0, block));
            for mut row in rows {
                substitute(&self.rows, known, std::slice::from_mut(&mut row));
                let (diagonal, before) = row.split_last_mut().expect("a diagonal");
                *diagonal = (*diagonal - dot(before, before)).max(MIN_PIVOT * *diagonal).sqrt();
                self.rows.push(row);
            }
        }
    }

    /// Removes the member at `position`. Givens rotations make the later rows triangular again.
    pub fn remove(&mut self, position: usize) {
        self.members.remove(position);
        self.rows.remove(position);
        let mut rotations: Vec<(f64, f64)> = Vec::with_capacity(self.rows.len() - position);
        let rotate = |row: &mut [f64], at: usize, (cos, sin): (f64, f64)| {
            (row[at], row[at + 1]) =
                (cos * row[at] + sin * row[at + 1], cos * row[at + 1] - sin * row[at]);
        };
        // Each rotation of a row waits for the one before, so several rows are rotated side by side.
        for block in self.rows[position..].chunks_mut(4) {
            let known = rotations.len();
            for (at, &rotation) in (position..).zip(&rotations) {
                block.iter_mut().for_each(|row| rotate(row, at, rotation));
            }
            for row in block {
                (position + known..)
                    .zip(&rotations[known..])
                    .for_each(|(at, &rotation)| rotate(row, at, rotation));
                let extra = row.pop().expect("an entry past the diagonal");
                let diagonal = row.last_mut().expect("a diagonal");
                let length = (*diagonal * *diagonal + extra * extra).sqrt();
                rotations.push((*diagonal / length, extra / length));
                *diagonal = length;
            }
        }
    }

    /// For each member, the part of its entry on the diagonal that the earlier members do not account for.
    pub fn pivots(&self) -> impl Iterator<Item = f64> {
        self.rows.iter().map(|row| row[row.len() - 1].powi(2))
    }

    /// Multiplies a value for each member by the matrix's inverse.
    pub fn solve(&self, values: &mut Vec<f64>) {
        substitute(&self.rows, 0, std::slice::from_mut(values));
        vectorized(
            #[inline(always)]
            || {
                for (at, row) in self.rows.iter().enumerate().rev() {
                    values[at] /= row[at];
                    let factor = -values[at];
                    axpy(&mut values[..at], factor, row);
                }
            },
        );
    }
}

/// Forward substitution of each of `vectors`, through the rows of a factor from `first` on.
fn substitute(rows: &[Vec<f64>], first: usize, vectors: &mut [Vec<f64>]) {
    vectorized(
        #[inline(always)]
        || {
            for (at, row) in rows.iter().enumerate().skip(first) {
                let inverse = row[at].recip();
                for vector in vectors.iter_mut() {
                    vector[at] = (vector[at] - dot(&row[..at], vector)) * inverse;
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;

    #[test]
    fn solves_stay_right_as_members_come_and_go() {
        let root = DMatrix::from_fn(400, 330, |i, j| {
            ((i * i + 7 * i * j + 3 * j * j) % 101) as f64 / 50.0 - 1.0
        });
        let matrix = root.tr_mul(&root) + DMatrix::identity(330, 330);
        let mut factor = Cholesky::default();
        for (added, removed) in [(0..70, [0, 68, 31]), (70..71, [67, 3, 3]), (71..330, [5, 200, 0])]
        {
            factor.extend(&Vec::from_iter(added.rev()), |j, k| matrix[(j, k)]);
            removed.into_iter().for_each(|position| factor.remove(position));
            let wanted = DVector::from_fn(factor.members.len(), |j, _| (j as f64).cos());
            let product =
                matrix.select_rows(&factor.members).select_columns(&factor.members) * &wanted;
            let mut solved = product.as_slice().to_vec();
            factor.solve(&mut solved);
            assert!((DVector::from_vec(solved) - wanted).iter().all(|error| error.abs() < 1e-9));
        }
    }
}
