//! Minimising the penalty plus a quadratic model of the loss, by coordinate descent.
//!
//! ```text
//! minimise over w, with d = w − start:    gradient·d + ½·dᵀ(H + damping)d + penalty(w)
//! ```
//!
//! Sweeps over all weights alternate with sweeps over those that are free to move. Every few sweeps are extrapolated
//! (Anderson 1965; Bertrand and Massias 2021). If H is a matrix, then once the sweeps have cost as much as factoring it, the
//! free weights are solved for exactly. That makes the time nearly independent of how correlated the columns are.

use nalgebra::{DMatrix, DVector};

use super::set_penalty::{SetPenalty, norm};
use super::simd::{axpy, dot};

/// The sweeps that one extrapolation combines.
const EXTRAPOLATED_SWEEPS: usize = 5;
/// The factor from one stage's violation to the next.
const STAGE_DECREASE: f64 = 0.4;
/// The most exact solves, each of which is followed by a sweep that may free more weights.
const MAX_EXACT_SOLVES: usize = 50;

/// A Hessian H in the weights of a set, with a step d that starts as zero.
pub(super) trait StepHessian {
    /// The most sweeps for one model. Rounding can leave a gradient along a flat direction, which no sweep removes.
    const MAX_SWEEPS: usize;

    fn diagonal(&self, j: usize) -> f64;
    /// Entry j of H·d.
    fn product(&self, j: usize) -> f64;
    /// Adds to entry j of d.
    fn add(&mut self, j: usize, change: f64);
    /// dᵀH·d. It is given d.
    fn quadratic_form(&self, step: &[f64]) -> f64;

    /// The minimum over the free weights of `model`, if that is now worth its cost.
    fn exact_minimum(&mut self, _model: &Model<'_>, _w: &[f64]) -> Option<Vec<f64>> {
        None
    }
}

/// All of the problem but H.
pub(super) struct Model<'a> {
    pub penalty: &'a SetPenalty,
    pub start: &'a [f64],
    pub gradient: &'a [f64],
    /// What is added to each entry of H's diagonal. It is positive.
    pub damping: &'a [f64],
}

impl Model<'_> {
    /// The model's gradient in weight j, without the penalty.
    #[inline]
    pub fn gradient_at(&self, hessian: &impl StepHessian, w: &[f64], j: usize) -> f64 {
        self.gradient[j] + hessian.product(j) + self.damping[j] * (w[j] - self.start[j])
    }

    /// Returns weights whose violations, over their scales, are within `tolerance`, unless that takes too long.
    ///
    /// The tolerance is reached in stages from the start's `violation`, and a weight leaves zero only if its own is past the
    /// stage's. Otherwise the first sweep would free most of a set of correlated columns, to be fixed again one by one.
    pub fn minimize<H: StepHessian>(
        &self,
        hessian: &mut H,
        violation: f64,
        tolerance: f64,
    ) -> Vec<f64> {
        let SetPenalty { singles, groups, coordinates, .. } = self.penalty;
        let curvature = |group: &Vec<usize>| {
            group.iter().map(|&j| hessian.diagonal(j) + self.damping[j]).fold(0.0, f64::max)
        };
        let group_curvatures = groups.iter().map(curvature).collect();
        let mut descent =
            Descent { model: self, hessian, w: self.start.to_vec(), group_curvatures };
        let all_groups = Vec::from_iter(0..groups.len());
        let (mut sweeps, mut exact_solves) = (0, 0);
        let mut stage = violation;
        while sweeps < H::MAX_SWEEPS && exact_solves < MAX_EXACT_SOLVES {
            stage *= STAGE_DECREASE;
            let largest =
                descent.sweep(singles, &all_groups, if stage > tolerance { stage } else { 0.0 });
            if largest <= tolerance {
                break;
            }
            stage = stage.min(largest);
            let tolerance = tolerance.max(STAGE_DECREASE * stage);
            let w = &descent.w;
            let free =
                Vec::from_iter(singles.iter().copied().filter(|&j| coordinates[j].is_free(w[j])));
            let free_groups =
                Vec::from_iter((0..groups.len()).filter(|&at| norm(&groups[at], w) > 0.0));
            let mut iterates = vec![w.clone()];
            while sweeps < H::MAX_SWEEPS {
                sweeps += 1;
                if let Some(minimum) = descent.hessian.exact_minimum(self, &descent.w) {
                    descent.approach(&minimum, 8);
                    exact_solves += 1;
                    break;
                }
                if descent.sweep(&free, &free_groups, 0.0) <= tolerance {
                    break;
                }
                iterates.push(descent.w.clone());
                if iterates.len() > EXTRAPOLATED_SWEEPS {
                    extrapolate(&iterates).iter().for_each(|point| descent.approach(point, 1));
                    iterates = vec![descent.w.clone()];
                }
            }
        }
        descent.w
    }
}

struct Descent<'a, H> {
    model: &'a Model<'a>,
    hessian: &'a mut H,
    w: Vec<f64>,
    /// For each group, the curvature that its proximal steps assume.
    group_curvatures: Vec<f64>,
}

impl<H: StepHessian> Descent<'_, H> {
    #[inline]
    fn set(&mut self, j: usize, value: f64) {
        if value != self.w[j] {
            self.hessian.add(j, value - self.w[j]);
            self.w[j] = value;
        }
    }

    /// Updates each of these weights and groups in turn, but for a weight of zero whose violation is below `least`. Returns
    /// the largest violation that it met. Violations are over their scales.
    fn sweep(&mut self, singles: &[usize], groups: &[usize], least: f64) -> f64 {
        let mut largest: f64 = 0.0;
        for &j in singles {
            let (coordinate, w) = (&self.model.penalty.coordinates[j], self.w[j]);
            let gradient = self.model.gradient_at(self.hessian, &self.w, j);
            let violation = coordinate.violation(w, gradient) / coordinate.scale;
            largest = largest.max(violation);
            if violation > if w == 0.0 { least } else { 0.0 } {
                let curvature = self.hessian.diagonal(j) + self.model.damping[j];
                self.set(j, coordinate.minimizer(curvature * w - gradient, curvature));
            }
        }
        groups.iter().map(|&at| self.update_group(at)).fold(largest, f64::max)
    }

    /// Takes a proximal gradient step in one group, with a higher curvature each time that it proves too long.
    fn update_group(&mut self, at: usize) -> f64 {
        let model = self.model;
        let SetPenalty { coordinates, groups, group_strength, .. } = model.penalty;
        let group = &groups[at];
        let gradients = |descent: &Self| {
            Vec::from_iter(group.iter().map(|&j| model.gradient_at(descent.hessian, &descent.w, j)))
        };
        let (before, gradient) =
            (Vec::from_iter(group.iter().map(|&j| self.w[j])), gradients(self));
        let ridge = group.iter().map(|&j| coordinates[j].l2).fold(0.0, f64::max);
        loop {
            let curvature = self.group_curvatures[at];
            let mut next = Vec::from_iter(group.iter().zip(before.iter().zip(&gradient)).map(
                |(&j, (w, g))| {
                    let linear = (curvature + ridge - coordinates[j].l2) * w - g;
                    linear - linear.max(-coordinates[j].l1).min(coordinates[j].l1)
                },
            ));
            let shrinkage = (1.0 - group_strength / dot(&next, &next).sqrt()).max(0.0);
            next.iter_mut().for_each(|w| *w *= shrinkage / (curvature + ridge));
            group.iter().zip(&next).for_each(|(&j, &w)| self.set(j, w));
            let mut step = next;
            axpy(&mut step, -1.0, &before);
            let squared_length = dot(&step, &step);
            if squared_length == 0.0 {
                return 0.0;
            }
            let mut change = gradients(self);
            axpy(&mut change, -1.0, &gradient);
            // No direction has more curvature than the trace, whatever rounding suggests.
            let trace: f64 =
                group.iter().map(|&j| self.hessian.diagonal(j) + model.damping[j]).sum();
            let found = (dot(&change, &step) / squared_length).min(trace);
            if found <= 1.5 * curvature || found.is_nan() {
                let violations =
                    group.iter().zip(step).map(|(&j, step)| step.abs() / coordinates[j].scale);
                return (curvature + ridge) * violations.fold(0.0, f64::max);
            }
            self.group_curvatures[at] = found;
        }
    }

    fn objective(&self) -> f64 {
        let Model { penalty, start, gradient, damping } = *self.model;
        let mut step = self.w.clone();
        axpy(&mut step, -1.0, start);
        let damped: f64 =
            step.iter().zip(damping).map(|(step, damping)| damping * step * step).sum();
        dot(gradient, &step)
            + 0.5 * (self.hessian.quadratic_form(&step) + damped)
            + penalty.change(start, &self.w)
    }

    /// Moves to `point`, or else half way and so on, if that lowers the objective within so many `trials`.
    fn approach(&mut self, point: &[f64], trials: i32) {
        let (before, objective) = (self.w.clone(), self.objective());
        for fraction in (0..trials).map(|halvings| 0.5_f64.powi(halvings)) {
            for (j, coordinate) in self.model.penalty.coordinates.iter().enumerate() {
                let w = point[j] + (1.0 - fraction) * (before[j] - point[j]);
                self.set(j, w.max(coordinate.low).min(coordinate.high));
            }
            if self.objective() <= objective + 1e-12 * objective.abs() {
                return;
            }
        }
        before.iter().enumerate().for_each(|(j, &w)| self.set(j, w));
    }
}

/// The affine combination of the iterates whose steps most nearly cancel. A weight that has reached zero stays there.
fn extrapolate(iterates: &[Vec<f64>]) -> Option<Vec<f64>> {
    let step = |pair: &[Vec<f64>]| {
        Vec::from_iter(pair[1].iter().zip(&pair[0]).map(|(to, from)| to - from))
    };
    let steps = Vec::from_iter(iterates.windows(2).map(step));
    let mut gram = DMatrix::from_fn(steps.len(), steps.len(), |j, k| dot(&steps[j], &steps[k]));
    gram /= gram.trace();
    gram += DMatrix::identity(steps.len(), steps.len()) * 1e-12;
    let coefficients = gram.cholesky()?.solve(&DVector::repeat(steps.len(), 1.0));
    let last = &iterates[steps.len()];
    let mut point = vec![0.0; last.len()];
    coefficients
        .iter()
        .zip(&iterates[1..])
        .for_each(|(c, w)| axpy(&mut point, c / coefficients.sum(), w));
    for (j, w) in point.iter_mut().enumerate() {
        if last[j] == 0.0 || last[j] == iterates[0][j] {
            *w = last[j];
        }
    }
    point.iter().all(|w| w.is_finite()).then_some(point)
}
