//! A working set's Hessian as its columns and the rows' curvatures, as in glmnet. An update costs one column's entries.

use super::quadratic::StepHessian;
use crate::linear::{ColumnEntry, ColumnMajor, RowCurvatures};

/// One margin of a row.
#[derive(Clone, Copy)]
struct Margin {
    /// The row's curvature or, under the softmax, its weight times this class's probability.
    curvature: f32,
    /// The step's product with the row.
    change: f32,
}

/// Under the softmax, what a row's margins share.
#[derive(Clone, Copy)]
struct SoftmaxRow {
    inverse_weight: f32,
    /// The mean of the margins' changes, weighted by their probabilities.
    mean_change: f32,
}

pub(super) struct ColumnHessian<'a> {
    /// Each weight's column, and the index of its class's first margin.
    weights: Vec<(&'a [ColumnEntry], usize)>,
    /// Class by class, and row by row within each.
    margins: Vec<Margin>,
    /// It is empty if a row has one margin.
    softmax_rows: Vec<SoftmaxRow>,
    diagonal: Vec<f64>,
}

impl<'a> ColumnHessian<'a> {
    /// That of the weights at these `indices` of a point.
    pub fn new(columns: &'a ColumnMajor, indices: &[usize], curvatures: RowCurvatures) -> Self {
        let margin = |curvature| Margin { curvature, change: 0.0 };
        let (margins, softmax_rows, rows): (Vec<_>, Vec<_>, _) = match curvatures {
            RowCurvatures::OneMargin(curvatures) => {
                (curvatures.iter().copied().map(margin).collect(), Vec::new(), curvatures.len())
            }
            RowCurvatures::Softmax { weights, probabilities } => {
                let classes = probabilities.len() / weights.len();
                let of_class = |class| probabilities[class..].iter().step_by(classes).zip(&weights);
                let row = |weight: &f32| SoftmaxRow {
                    inverse_weight: weight.max(1e-30).recip(),
                    mean_change: 0.0,
                };
                let margins = (0..classes).flat_map(of_class).map(|(p, weight)| margin(p * weight));
                (margins.collect(), weights.iter().map(row).collect(), weights.len())
            }
        };
        let classes = margins.len() / rows;
        let weights = Vec::from_iter(
            indices.iter().map(|index| (columns.column(index / classes), index % classes * rows)),
        );
        let diagonal_entry = |&(column, first): &(&[ColumnEntry], usize)| {
            sum_over(column, |row, value| {
                let curvature = margins[first + row].curvature;
                let probability =
                    softmax_rows.get(row).map_or(0.0, |row| curvature * row.inverse_weight);
                value * value * curvature * (1.0 - probability).max(1e-6)
            })
        };
        let diagonal = weights.iter().map(diagonal_entry).collect();
        Self { weights, margins, softmax_rows, diagonal }
    }
}

/// The sum of a `term` of each entry's row and value. Four independent sums hide the latency of each addition.
#[inline(always)]
fn sum_over(column: &[ColumnEntry], term: impl Fn(usize, f32) -> f32) -> f64 {
    let mut total = 0.0;
    for block in column.chunks(1024) {
        let (quads, rest) = block.as_chunks::<4>();
        let mut sums = [0.0; 4];
        for quad in quads {
            for (sum, entry) in sums.iter_mut().zip(quad) {
                *sum += term(entry.row as usize, entry.value);
            }
        }
        rest.iter().for_each(|entry| sums[0] += term(entry.row as usize, entry.value));
        total += f64::from((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    total
}

impl StepHessian for ColumnHessian<'_> {
    const MAX_SWEEPS: usize = 60;

    #[inline]
    fn diagonal(&self, j: usize) -> f64 {
        self.diagonal[j]
    }

    fn product(&self, j: usize) -> f64 {
        let (column, first) = self.weights[j];
        let margins = &self.margins[first..];
        match &self.softmax_rows[..] {
            [] => {
                sum_over(column, |row, value| value * margins[row].curvature * margins[row].change)
            }
            rows => sum_over(column, |row, value| {
                value * margins[row].curvature * (margins[row].change - rows[row].mean_change)
            }),
        }
    }

    fn add(&mut self, j: usize, change: f64) {
        let (column, first) = self.weights[j];
        let (margins, change) = (&mut self.margins[first..], change as f32);
        if self.softmax_rows.is_empty() {
            return column
                .iter()
                .for_each(|entry| margins[entry.row as usize].change += change * entry.value);
        }
        for entry in column {
            let (margin, row) =
                (&mut margins[entry.row as usize], &mut self.softmax_rows[entry.row as usize]);
            margin.change += change * entry.value;
            row.mean_change += margin.curvature * row.inverse_weight * (change * entry.value);
        }
    }

    fn quadratic_form(&self, _: &[f64]) -> f64 {
        let term = |margin: &Margin, mean: f32| {
            f64::from(margin.curvature) * f64::from(margin.change - mean).powi(2)
        };
        match &self.softmax_rows[..] {
            [] => self.margins.iter().map(|margin| term(margin, 0.0)).sum(),
            rows => self
                .margins
                .iter()
                .zip(rows.iter().cycle())
                .map(|(margin, row)| term(margin, row.mean_change))
                .sum(),
        }
    }
}
