//! A certificate's work on each row, in `f64` on the host.

use rayon::prelude::*;

use crate::Result;
use crate::device::op::RowTarget;
use crate::linear::{DesignMatrix, LinearObjective};
use crate::loss::RowGap;
use crate::vector::widen;

/// The margins that one thread takes.
const BLOCK_LEN: usize = 1 << 11;

/// The margins z and dual variables α of this rank's rows, and what all ranks' rows add up to.
pub(super) struct RowValues {
    margins_then_alpha: Vec<f32>,
    /// The mean of the rows times their dual variables.
    pub v: Vec<f64>,
    /// It is not finite unless all margins and dual variables are.
    pub alpha_mean_square: f64,
}

impl RowValues {
    /// Sums over the ranks. `values` holds z, α and this rank's term of v, end to end.
    pub fn pooled(linear: &LinearObjective<'_>, mut values: Vec<f32>) -> Result<Self> {
        let len = 2 * linear.scratch.products.len();
        let v = widen(&values[len..]);
        values.truncate(len);
        Self::with_v(linear, values, v)
    }

    /// As [`pooled`](Self::pooled), for `values` that hold z and α alone.
    pub fn with_v(linear: &LinearObjective<'_>, values: Vec<f32>, v: Vec<f64>) -> Result<Self> {
        let (design, mut sums) = (linear.design, v);
        let (margins, alpha) = values.split_at(values.len() / 2);
        let squares = alpha.iter().map(|&alpha| f64::from(alpha).powi(2)).sum();
        sums.push(if margins.iter().all(|z| z.is_finite()) { squares } else { f64::NAN });
        design.ranks().sum_f64(&mut sums)?;
        let squares = sums.pop().expect("pushed above");
        let alpha_mean_square = squares / (design.rows() * design.classes) as f64;
        Ok(Self { margins_then_alpha: values, v: sums, alpha_mean_square })
    }

    pub fn margins<'a>(&'a self, shifts: &'a [f64]) -> Margins<'a> {
        Margins { values: &self.margins_then_alpha[..self.alpha().len()], shifts, error: 0.0 }
    }

    pub fn alpha(&self) -> &[f32] {
        &self.margins_then_alpha[self.margins_then_alpha.len() / 2..]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Margins<'a> {
    /// For each row and class, as the device computed them.
    pub values: &'a [f32],
    /// What must be added to each class's margins: see [`LinearObjective::margin_shifts`].
    pub shifts: &'a [f64],
    /// If positive, a row's gap is the worst for a margin that is off by this much. There must be one class.
    pub error: f64,
}

/// Weighted means over the rows of all ranks.
#[derive(Clone, Copy, Default)]
pub(super) struct RowMeans {
    pub loss: f64,
    /// The loss part of the gap.
    pub gap: f64,
    /// The sum of the squares of a row's margins and of the target that was subtracted from them.
    pub squared_margin: f64,
}

impl DesignMatrix {
    /// The means for the dual variables `dual_scaling · alpha`.
    pub(super) fn row_means<T: Copy + Into<f64> + Sync>(
        &self,
        margins: Margins<'_>,
        alpha: &[T],
        dual_scaling: f64,
    ) -> Result<RowMeans> {
        let Margins { values, shifts, error } = margins;
        let classes = self.classes;
        let sum_block = |((targets, values), alpha): ((&[RowTarget], &[f32]), &[T])| {
            let mut sums = RowMeans::default();
            let mut z = vec![0.0; classes];
            let mut unweighted_alpha = vec![0.0; classes];
            let rows = values.chunks_exact(classes).zip(alpha.chunks_exact(classes));
            for (target, (values, alpha)) in
                targets.iter().zip(rows).filter(|(t, _)| t.weight > 0.0)
            {
                let weight = f64::from(target.weight);
                for k in 0..classes {
                    z[k] = f64::from(values[k]) + shifts[k];
                    unweighted_alpha[k] = dual_scaling * alpha[k].into() / weight;
                    sums.squared_margin +=
                        weight * (z[k].powi(2) + f64::from(target.offset).powi(2));
                }
                let gap_at =
                    |z: &[f64]| self.loss.row_gap(z, target.label.into(), &unweighted_alpha);
                let RowGap { loss, mut gap } = gap_at(&z);
                if error > 0.0 {
                    gap = gap_at(&[z[0] - error]).gap.max(gap_at(&[z[0] + error]).gap);
                }
                sums.loss += weight * loss;
                sums.gap += weight * gap;
            }
            sums
        };
        let block_rows = BLOCK_LEN.div_ceil(classes);
        let blocks: Vec<_> = (self.targets.par_chunks(block_rows))
            .zip(values.par_chunks(block_rows * classes))
            .zip(alpha.par_chunks(block_rows * classes))
            .map(sum_block)
            .collect();
        let sum = |field: fn(&RowMeans) -> f64| blocks.iter().map(field).sum();
        let local = [sum(|m| m.loss), sum(|m| m.gap), sum(|m| m.squared_margin)];
        let [loss, gap, squared_margin] =
            self.ranks().sum_array(local)?.map(|sum| sum / self.rows() as f64);
        Ok(RowMeans { loss, gap, squared_margin })
    }

    /// Whether this rank's dual variables lie in the domain of the loss's conjugate, up to a rounding error that is
    /// relative to their `uncorrected` values.
    pub(super) fn is_dual_feasible(&self, alpha: &[f64], uncorrected: &[f64]) -> bool {
        let rows = alpha.chunks_exact(self.classes).zip(uncorrected.chunks_exact(self.classes));
        let mut weighted_rows = self.targets.iter().zip(rows).filter(|(t, _)| t.weight > 0.0);
        let mut unweighted = Vec::new();
        weighted_rows.all(|(target, (alpha, uncorrected))| {
            unweighted.clear();
            unweighted
                .extend(alpha.iter().chain(uncorrected).map(|a| a / f64::from(target.weight)));
            let (alpha, uncorrected) = unweighted.split_at(self.classes);
            self.loss.is_dual_feasible(target.label.into(), alpha, uncorrected)
        })
    }
}
