//! Diagonal preconditioning: a factor on each column's step size.

use super::{DesignMatrix, LinearObjective};
use crate::device::Buffer;
use crate::penalty::Penalty;

/// Sparse data with more features than this is taken to be a bag of words. Scaling that by the Hessian's diagonal slows
/// solvers down: it spreads out the many eigenvalues that come from the ridge alone.
const MAX_TABULAR_FEATURES: usize = 1024;
/// A term is frequent if its column's squared norm is that of this many whole rows.
const FREQUENT_TERM_ROWS: f64 = 32.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Preconditioning {
    /// The inverse of the Hessian's diagonal, at the loss's greatest curvature.
    Diagonal,
    /// The inverse of that diagonal without outliers. It is too large for a step, but a fair norm for a gradient.
    InlierDiagonal,
    /// 1, but less for the few columns that are far larger than the rest.
    LargeColumns,
    /// 1, but less for large columns and frequent terms. It pays where a bag of words has more rows than terms.
    FrequentTerms,
    /// 1 for every column.
    Identity,
}

pub(super) struct DiagonalPreconditioner {
    pub kind: Preconditioning,
    pub by_column: Vec<f64>,
    /// The factor for each entry of a point. It repeats `by_column` for each class, unless it has been updated to allow
    /// for a coupling.
    pub on_device: Buffer,
}

impl Preconditioning {
    pub fn for_full_gradients(design: &DesignMatrix, penalty: &Penalty) -> Self {
        // In a lasso, the weights along which the loss has little curvature stay at zero.
        let is_lasso = penalty.l1 > 0.0 && penalty.l2 == 0.0;
        if is_lasso || !design.is_sparse() || design.features <= MAX_TABULAR_FEATURES {
            Self::Diagonal
        } else if design.features > design.rows() {
            Self::LargeColumns
        } else {
            Self::FrequentTerms
        }
    }

    /// Scaling a rare sparse column up would lengthen its rows, and so shorten every stochastic step.
    pub fn for_batches(design: &DesignMatrix, penalty: &Penalty) -> Self {
        if design.is_sparse() {
            return Self::LargeColumns;
        }
        let diagonal = hessian_diagonal(design, &design.mean_squares, penalty);
        let (min, max) = of_nonzero_columns(&diagonal, design)
            .fold((f64::MAX, 0.0), |(min, max), entry| (entry.min(min), entry.max(max)));
        if max > 100.0 * min { Self::Diagonal } else { Self::Identity }
    }

    /// The factor for each column. The columns of a group get the same one.
    pub(super) fn inverse_diagonal(self, design: &DesignMatrix, penalty: &Penalty) -> Vec<f64> {
        let mut diagonal = match self {
            Self::Diagonal => hessian_diagonal(design, &design.mean_squares, penalty),
            Self::InlierDiagonal => hessian_diagonal(design, &design.inlier_mean_squares, penalty),
            Self::FrequentTerms => frequent_terms_diagonal(design, penalty),
            Self::LargeColumns => identity_below(100.0 * typical_large_square(design), design),
            Self::Identity => identity_below(f64::INFINITY, design),
        };
        penalty.average_within_groups(&mut diagonal);
        diagonal.into_iter().map(f64::recip).collect()
    }
}

impl LinearObjective<'_> {
    /// (b − a)·(d − c), weighted by the preconditioner's inverse.
    pub fn dot_of_differences(&self, a: &[f32], b: &[f32], c: &[f32], d: &[f32]) -> f64 {
        let factor = |index: usize| self.preconditioner.by_column[index / self.design.classes];
        (0..a.len()).map(|i| f64::from(b[i] - a[i]) * f64::from(d[i] - c[i]) / factor(i)).sum()
    }
}

/// Caps the features' factors at their median, for a problem with a coupling. In a nearly empty column the curvature
/// comes from the coupling, and not from the data.
pub(super) fn cap_at_median(by_column: &mut [f64], design: &DesignMatrix) {
    let features = &mut by_column[..design.features];
    let mut nonzero: Vec<_> = of_nonzero_columns(features, design).collect();
    if let Some(last) = nonzero.len().checked_sub(1) {
        let median = *nonzero.select_nth_unstable_by(last / 2, f64::total_cmp).1;
        features.iter_mut().for_each(|factor| *factor = factor.min(median));
    }
}

/// The `values` that belong to columns that are not all zero.
fn of_nonzero_columns(values: &[f64], design: &DesignMatrix) -> impl Iterator<Item = f64> {
    let columns = values.iter().zip(&design.mean_squares);
    columns.filter(|(_, square)| **square > 0.0).map(|(value, _)| *value)
}

/// A diagonal of ones, which grows in proportion to a column's mean square once that is past `threshold`.
fn identity_below(threshold: f64, design: &DesignMatrix) -> Vec<f64> {
    let squares = design.mean_squares.iter().copied();
    let mut diagonal = Vec::from_iter(squares.clone().map(|square| (square / threshold).max(1.0)));
    if design.intercept {
        // A column of ones would otherwise set the step size for rows of far smaller values.
        let largest = squares.take(design.features).fold(design.squared_norm_of_mean, f64::max);
        diagonal[design.features] = if largest > 1e-20 { largest.min(1.0).recip() } else { 1.0 };
    }
    diagonal
}

/// 1 + mean square / threshold, where the threshold is the curvature that the ridge and a few rows give. Large columns
/// are scaled down first, so that they do not set it.
fn frequent_terms_diagonal(design: &DesignMatrix, penalty: &Penalty) -> Vec<f64> {
    let factors = Preconditioning::LargeColumns.inverse_diagonal(design, penalty);
    let columns = || design.mean_squares.iter().zip(&factors);
    let squared_row_norm: f64 =
        columns().take(design.features).map(|(square, factor)| square * factor).sum();
    let from_rows = FREQUENT_TERM_ROWS * squared_row_norm / design.rows() as f64;
    let threshold = (penalty.l2 / design.smoothness + from_rows).max(1e-30);
    columns().map(|(square, factor)| (1.0 + square / threshold).max(factor.recip())).collect()
}

fn hessian_diagonal(design: &DesignMatrix, mean_squares: &[f64], penalty: &Penalty) -> Vec<f64> {
    let entry = |(column, square): (usize, &f64)| {
        let entry = design.smoothness * square + penalty.ridge_of(column, design.features);
        if entry > 1e-30 { entry } else { 1.0 }
    };
    mean_squares.iter().enumerate().map(entry).collect()
}

/// The 32nd largest of the features' positive mean squares, or their median if they are few.
fn typical_large_square(design: &DesignMatrix) -> f64 {
    let squares = &design.mean_squares[..design.features];
    let mut positive: Vec<_> = of_nonzero_columns(squares, design).collect();
    match positive.len() {
        0 => 1.0,
        len => *positive.select_nth_unstable_by((len / 2).min(31), |a, b| b.total_cmp(a)).1,
    }
}
