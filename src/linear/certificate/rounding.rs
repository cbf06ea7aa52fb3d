//! Estimates of the `f32` rounding errors in the margins and in v, which the device computes.

use super::rows::RowValues;
use crate::linear::DesignMatrix;

/// The largest relative error of one `f32` operation.
pub(super) const UNIT_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
/// The most rows that a device adds up sequentially in `f32`.
const MAX_SEQUENTIAL_ROWS: usize = 256;

impl DesignMatrix {
    /// The number of rows that are taken to be added sequentially. The error of a sum grows with it.
    pub(super) fn sequential_rows(&self) -> f64 {
        self.rows().clamp(MAX_SEQUENTIAL_ROWS / 4, MAX_SEQUENTIAL_ROWS) as f64
    }

    /// The mean over the rows of Σⱼ (xᵢⱼ·wⱼ)². A margin's error is proportional to its square root.
    pub(super) fn squared_margin_terms(&self, point: &[f64]) -> f64 {
        point
            .iter()
            .enumerate()
            .filter(|(_, w)| **w != 0.0)
            .map(|(j, w)| w * w * self.mean_squares[j / self.classes])
            .sum()
    }

    /// The margins' error under a loss with a corner, and 0 under a smooth one. A corner has no bound on its curvature, so
    /// each row's gap is evaluated at both ends of this error.
    pub(super) fn corner_margin_error(&self, point: &[f64]) -> f64 {
        if self.loss.is_smooth() {
            return 0.0;
        }
        // A regression's margins also hold the intercept and the targets, which are as large as the other terms.
        match self.loss.takes_classes() {
            true => {
                4.0 * UNIT_ROUNDOFF
                    * self.squared_margin_terms(&point[..self.penalized_len()]).sqrt()
            }
            false => 6.0 * UNIT_ROUNDOFF * self.squared_margin_terms(point).sqrt(),
        }
    }

    /// The loss part of a gap with its allowance, for margins that are summed from terms of this squared size. That
    /// of a loss with a corner already includes its allowance.
    pub(super) fn with_margin_rounding(&self, loss_part: f64, squared_terms: f64) -> f64 {
        let loss_part = loss_part.max(0.0);
        if !self.loss.is_smooth() {
            return loss_part;
        }
        let error = 2.0 * UNIT_ROUNDOFF * squared_terms.sqrt();
        (loss_part.sqrt() + error * (0.5 * self.smoothness).sqrt()).powi(2)
    }
}

impl RowValues {
    /// Three standard deviations of the error in vⱼ, as a function of j, for columns of these `mean_squares`.
    pub fn v_error(&self, design: &DesignMatrix, mean_squares: &[f64]) -> impl Fn(usize) -> f64 {
        let spread =
            (self.alpha_mean_square * design.sequential_rows() / design.rows() as f64).sqrt();
        move |j| {
            UNIT_ROUNDOFF
                * (2.0 * self.v[j].abs() + spread * mean_squares[j / design.classes].sqrt())
        }
    }
}
