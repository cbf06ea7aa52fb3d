//! The line search of a proximal Newton step, and the Levenberg-Marquardt damping that it controls.

use super::gram::Secant;
use super::set_penalty::SetPenalty;
use super::simd::{axpy, dot};
use crate::Result;
use crate::device::Stream;
use crate::linear::{LinearObjective, Restriction, Trial};

const MAX_TRIALS: usize = 40;
/// The damping that a model with no minimum is first given.
const INDEFINITE_DAMPING: f64 = 1e-5;
/// A step that promises less than this fraction of the objective may be following rounding errors.
pub(super) const NEGLIGIBLE_DECREASE: f64 = 1e-10;
/// The least damping as a fraction of the greatest that the Hessian's diagonal could be.
pub(super) const MIN_DAMPING_OF_BOUND: f64 = 1e-10;

/// The set's weights, with the mean loss and its gradient there.
#[derive(Clone)]
pub(super) struct Iterate {
    pub w: Vec<f64>,
    pub gradient: Vec<f64>,
    pub loss: f64,
}

impl Iterate {
    /// Moves towards `next`, and returns the decrease that the slope promised. It adjusts the next model's `damping`.
    ///
    /// It bounds the penalty by its chord, and goes by the change in slope. Near the minimum, the change in the loss itself is
    /// lost to rounding.
    pub fn line_search(
        &mut self,
        problem: &LinearObjective<'_>,
        stream: &mut Stream,
        set: &Restriction,
        penalty: &SetPenalty,
        next: &[f64],
        damping: &mut f64,
    ) -> Result<f64> {
        let step = Vec::from_iter(next.iter().zip(&self.w).map(|(next, w)| next - w));
        let penalty_change = penalty.change(&self.w, next);
        let descent = -(dot(&self.gradient, &step) + penalty_change);
        if !descent.is_finite() || descent < -NEGLIGIBLE_DECREASE * self.loss {
            // The model has no minimum, since rounding has left a singular Hessian indefinite.
            *damping = (100.0 * *damping).max(INDEFINITE_DAMPING);
            return Ok(0.0);
        } else if descent <= 0.0 {
            return Ok(0.0);
        }
        let (mut trial, mut gradient) = problem.propose_step(stream, set, &step)?;
        let is_acceptable = |trial: Trial, length: f64| {
            trial.slope_change <= 1.6 * descent
                && trial.loss + length * penalty_change <= self.loss * (1.0 + 1e-5)
        };
        let mut length = 1.0;
        for trials in 1.. {
            if is_acceptable(trial, length) {
                break;
            } else if trials == MAX_TRIALS {
                *damping = damping.max(1.0);
                return Ok(0.0);
            }
            // Where the loss is straight the slope stops changing, and only the loss shows how far too long the step is.
            let factor = (descent / trial.slope_change).min((self.loss / trial.loss).sqrt());
            length *= if factor > 0.1 { factor.min(0.7) } else { 0.1 };
            (trial, gradient) = (problem.try_step(stream, length)?, None);
        }

        problem.take_step(stream, length)?;
        match length == 1.0 {
            true => self.w.copy_from_slice(next),
            false => axpy(&mut self.w, length, &step),
        }
        self.gradient = gradient.map_or_else(|| problem.restricted_gradient(stream, set), Ok)?;
        self.loss = trial.loss;
        if length < 0.3 {
            // This is the curvature that the model lacked along the step.
            let scaled =
                step.iter().zip(&penalty.coordinates).map(|(step, c)| (step * c.scale).powi(2));
            *damping += (length.recip() - 1.0) * descent
                / (problem.design.smoothness * scaled.sum::<f64>());
        } else if length == 1.0 {
            *damping = if *damping > MIN_DAMPING_OF_BOUND { *damping / 10.0 } else { 0.0 };
        }
        Ok(length * descent)
    }

    pub fn secant_from(&self, previous: &Self) -> Secant {
        let difference =
            |to: &[f64], from: &[f64]| to.iter().zip(from).map(|(to, from)| to - from).collect();
        Secant {
            step: difference(&self.w, &previous.w),
            change: difference(&self.gradient, &previous.gradient),
        }
    }
}
