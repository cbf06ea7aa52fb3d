//! The penalty part of the gap, with its allowance for the rounding of v. The parent module defines the symbols.

use super::rows::RowValues;
use crate::linear::LinearObjective;
use crate::penalty::ActiveWeights;

impl RowValues {
    /// That part at the weights `w`, and the dual scaling that it is for, which is at most `max_scaling`.
    pub fn penalty_part(
        &self,
        linear: &LinearObjective<'_>,
        w: &[f64],
        v: &[f64],
        max_scaling: f64,
    ) -> (f64, f64) {
        let design = linear.design;
        let active = linear.penalty.active_weights(w, v, design.classes);
        let (w, mut v) = (&active.select(w), active.select(v));
        let errors = |squares| {
            Vec::from_iter(active.indices.iter().copied().map(self.v_error(design, squares)))
        };
        let (mut errors, inlier_errors) =
            (errors(&design.mean_squares), errors(&design.inlier_mean_squares));
        let mut allowance = charge_errors_to_data(&active, w, &mut v, &mut errors, &inlier_errors);

        let ActiveWeights { ref penalty, classes, .. } = active;
        let dual_scaling = penalty.dual_scaling(&v, classes).min(max_scaling);
        let u = penalty.conjugate_minimizer(&v, dual_scaling, classes);
        let mut part = penalty.value(w, classes) - penalty.value(&u, classes);
        for (j, &error) in errors.iter().enumerate() {
            part += dual_scaling * v[j] * (w[j] - u[j]);
            let l2 = if w[j] == 0.0 { 0.0 } else { penalty.l2 * penalty.factor(j, classes) };
            let second_order = if l2 > 0.0 { 0.5 * error * error / l2 } else { 0.0 };
            allowance += error * (w[j] - u[j]).abs() + second_order;
        }
        (part.max(0.0) + allowance, dual_scaling)
    }
}

/// Handles columns so large that the allowance e²/(2·l2) would exceed e·|w|. There `v` is moved by up to e towards
/// −R′(w), its value at a minimum. That counts as a change of the data, which costs at most e·|w|. Only the error
/// from a column's inliers may be treated so. Takes that out of `errors`, and returns the total cost.
fn charge_errors_to_data(
    active: &ActiveWeights,
    w: &[f64],
    v: &mut [f64],
    errors: &mut [f64],
    inlier_errors: &[f64],
) -> f64 {
    let &ActiveWeights { ref penalty, classes, .. } = active;
    let (low, high) = penalty.f32_bounds();
    let mut charge = 0.0;
    for (j, penalty_gradient) in penalty.gradient(w, classes).into_iter().enumerate() {
        let is_free = w[j] != 0.0 && w[j] > low.into() && w[j] < high.into();
        if is_free && errors[j] > 2.0 * penalty.l2 * penalty.factor(j, classes) * w[j].abs() {
            let error = inlier_errors[j];
            errors[j] -= error;
            v[j] -= (v[j] + penalty_gradient).max(-error).min(error);
            charge += error * w[j].abs();
        }
    }
    charge
}
