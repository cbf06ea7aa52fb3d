//! The lasso's penalty.

use super::{Penalty, PenaltyForm, PenaltySpec};

pub(super) static SPEC: PenaltySpec = PenaltySpec {
    name: "L1 penalty",
    usage: "`--l1`",
    formula: "l1‖w‖₁",
    form: PenaltyForm::Threshold,
};

impl Penalty {
    /// Moves `v` towards zero by l1 times a feature's `factor`.
    #[inline]
    pub fn soft_threshold(&self, v: f64, factor: f64) -> f64 {
        v - v.clamp(-self.l1 * factor, self.l1 * factor)
    }

    /// The least l1 at which zero is the minimum in every weight that it penalises, where the loss has this `gradient`.
    pub fn least_zeroing_l1(&self, gradient: &[f64], classes: usize) -> f64 {
        let needed = |(index, &g): (usize, &f64)| {
            let (factor, has_room) = (
                self.factor(index, classes),
                if g > 0.0 { self.low < 0.0 } else { self.high > 0.0 },
            );
            if has_room && factor > 0.0 { g.abs() / factor } else { 0.0 }
        };
        let mut needed = Vec::from_iter(gradient.iter().enumerate().map(needed));
        // A group's own strength takes up some of its gradient, so its l1 is found by bisection.
        for group in self.group_indices(classes) {
            let excess =
                |l1: f64, index: usize| self.factor(index, classes) * (needed[index] - l1).max(0.0);
            let is_zero = |l1| {
                group.clone().map(|index| excess(l1, index).powi(2)).sum::<f64>()
                    <= self.group_strength.powi(2)
            };
            let (mut low, mut high) =
                (0.0, group.clone().map(|index| needed[index]).fold(0.0, f64::max));
            for _ in 0..50 {
                let middle = 0.5 * (low + high);
                (low, high) = if is_zero(middle) { (low, middle) } else { (middle, high) };
            }
            let l1 = if is_zero(0.0) { 0.0 } else { high };
            group.for_each(|index| needed[index] = l1);
        }
        needed.into_iter().fold(0.0, f64::max)
    }

    /// The constant to add to all of one feature's weights that minimises their penalty, with no groups or
    /// bounds. It is the median of the kinks and of each quadratic piece's minimiser (Li and Osher 2009).
    pub fn optimal_shift(&self, w: &[f32]) -> f64 {
        let count = w.len() as f64;
        let mut points: Vec<_> = w.iter().map(|&w| -f64::from(w)).collect();
        let centre = if self.l2 > 0.0 { points.iter().sum::<f64>() / count } else { 0.0 };
        points.extend((0..=w.len()).map(|positive| match count - 2.0 * positive as f64 {
            0.0 => centre,
            sign_balance => centre + sign_balance * self.l1 / (count * self.l2),
        }));
        *points.select_nth_unstable_by(w.len(), f64::total_cmp).1
    }
}
