//! Column means and deviations.

use ndarray::ArrayView2;
use rayon::prelude::*;

use crate::Result;
use crate::device::{Csr, HostMatrix, Standardizer};
use crate::ranks::Share;

#[derive(Clone, Debug)]
pub(crate) struct Statistics {
    pub mean: Vec<f64>,
    pub deviation: Vec<f64>,
    /// For a sparse matrix: the rows that store each column.
    pub stored: Option<Vec<u32>>,
}

impl Statistics {
    pub fn of_features(matrix: &HostMatrix, rows: &[u32]) -> Self {
        match matrix {
            HostMatrix::Dense(matrix) => Self::of(matrix.view(), rows),
            HostMatrix::Sparse(matrix) => Self::of_sparse(matrix, rows),
        }
    }

    fn of_sparse(matrix: &Csr, rows: &[u32]) -> Self {
        let (entries, count) =
            (|| rows.iter().flat_map(|&row| matrix.row(row as usize)), rows.len() as f64);
        let (mut mean, mut stored) = (vec![0.0; matrix.columns], vec![0; matrix.columns]);
        entries().for_each(|(column, value)| {
            mean[column] += f64::from(value);
            stored[column] += 1;
        });
        mean.iter_mut().for_each(|sum| *sum /= count);
        let of_zeros = mean
            .iter()
            .zip(&stored)
            .map(|(mean, &stored)| mean * mean * (count - f64::from(stored)));
        let mut deviation: Vec<f64> = of_zeros.collect();
        entries().for_each(|(column, value)| {
            deviation[column] += (f64::from(value) - mean[column]).powi(2)
        });
        deviation.iter_mut().for_each(|squares| *squares = (*squares / count).sqrt());
        Self { mean, deviation, stored: Some(stored) }
    }

    /// Of the listed rows, at least one, of a matrix in standard layout. A value that is not finite
    /// makes its column's mean so.
    pub fn of(matrix: ArrayView2<'_, f32>, rows: &[u32]) -> Self {
        let row = |index: u32| matrix.row(index as usize).to_slice().expect("standard layout");
        // Sums are taken about the first row, so a large mean cancels nothing.
        let origin = row(rows[0]);
        let sum_block = |block: &[u32]| {
            let (mut sums, mut squares) = (vec![0.0; origin.len()], vec![0.0; origin.len()]);
            for &index in block {
                let offsets =
                    row(index).iter().zip(origin).map(|(&x, &o)| f64::from(x) - f64::from(o));
                for ((sum, square), offset) in sums.iter_mut().zip(&mut squares).zip(offsets) {
                    *sum += offset;
                    *square += offset * offset;
                }
            }
            [sums, squares]
        };
        let blocks: Vec<_> = rows.par_chunks(4096).map(sum_block).collect();
        let mean_of = |power: usize, column: usize| {
            blocks.iter().map(|block| block[power - 1][column]).sum::<f64>() / rows.len() as f64
        };
        let column = |column: usize| {
            let offset = mean_of(1, column);
            let variance = (mean_of(2, column) - offset * offset).max(0.0);
            (f64::from(origin[column]) + offset, variance.sqrt())
        };
        let (mean, deviation) = (0..origin.len()).map(column).unzip();
        Self { mean, deviation, stored: None }
    }

    /// Those of all ranks' rows, from these of its own.
    pub fn pooled(&self, share: &Share) -> Result<Self> {
        if share.ranks.is_alone() {
            return Ok(self.clone());
        }
        // About one rank's mean, a constant column's deviation is exactly zero.
        let (origin, columns) = (share.ranks.first(&self.mean)?, self.mean.len());
        let offsets = || self.mean.iter().zip(&origin).map(|(mean, origin)| mean - origin);
        let squares = offsets().zip(&self.deviation).map(|(a, b)| a * a + b * b);
        let mut sums = Vec::from_iter(offsets().chain(squares).map(|x| share.fraction() * x));
        sums.extend(self.stored.iter().flatten().map(|&rows| f64::from(rows)));
        share.ranks.sum(&mut sums)?;
        let column = |(at, origin): (usize, &f64)| {
            (origin + sums[at], (sums[columns + at] - sums[at] * sums[at]).max(0.0).sqrt())
        };
        let (mean, deviation) = origin.iter().enumerate().map(column).unzip();
        let stored = sums[2 * columns..].iter().map(|&rows| rows as u32).collect();
        Ok(Self { mean, deviation, stored: self.stored.is_some().then_some(stored) })
    }

    /// The map to mean 0 and deviation 1. A constant column is multiplied by `constant`.
    pub fn standardizer(&self, constant: f32) -> Standardizer {
        let scale =
            |&deviation: &f64| if deviation > 1e-30 { (1.0 / deviation) as f32 } else { constant };
        Standardizer {
            mean: self.mean.iter().map(|&mean| mean as f32).collect(),
            scale: self.deviation.iter().map(scale).collect(),
        }
    }
}
