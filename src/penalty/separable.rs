//! The separable penalty on the weights, in `f64` on the host: its value, its proximal map and its conjugate.
//!
//! Slices here hold the penalised weights alone, with each feature's classes side by side.

use std::sync::Arc;

use super::groups::{Groups, identify_groups};
use crate::Result;
use crate::bounds::Bounds;
use crate::device::op::ProxParams;
use crate::storage::RunIdentity;

/// (l2/2)‖w‖² + l1‖w‖₁ + group_strength·Σ‖w_G‖, for w within [low, high]. Each feature may have a factor on its
/// first two terms.
#[derive(Clone, Debug)]
pub(crate) struct Penalty {
    pub l2: f64,
    pub l1: f64,
    /// Each feature's factor. It is empty if all are 1.
    pub factors: Arc<[f64]>,
    pub low: f64,
    pub high: f64,
    /// Disjoint groups, none of them empty. There are none if their strength is zero.
    pub groups: Groups,
    pub group_strength: f64,
}

impl Penalty {
    pub fn new(l2: f64, l1: f64) -> Self {
        Self {
            l2,
            l1,
            factors: Arc::default(),
            low: f64::NEG_INFINITY,
            high: f64::INFINITY,
            groups: Arc::default(),
            group_strength: 0.0,
        }
    }

    /// Adds what a checkpoint must match, under names that start with `prefix`.
    pub fn identify(&self, prefix: &str, identity: &mut RunIdentity) {
        let settings = [
            ("l2", self.l2, 0.0),
            ("l1", self.l1, 0.0),
            ("lower bound", self.low, f64::NEG_INFINITY),
            ("upper bound", self.high, f64::INFINITY),
            ("group strength", self.group_strength, 0.0),
        ];
        for (name, value, unset) in settings {
            identity.add_optional(&format!("{prefix}{name}"), (value != unset).then_some(value));
        }
        if self.has_factors() {
            identity.add_digest("penalty factors", |digest| _ = digest.update(&self.factors));
        }
        if !self.groups.is_empty() {
            identify_groups(&format!("{prefix}groups"), &self.groups, identity);
        }
    }

    pub fn check(&self) -> Result<()> {
        for (name, value) in [("l2", self.l2), ("l1", self.l1), ("strength", self.group_strength)] {
            check_strength(name, value)?;
        }
        self.check_bounds()
    }

    pub fn is_smooth(&self) -> bool {
        self.l1 == 0.0 && !self.is_bounded() && !self.is_grouped()
    }

    /// Whether it grows in every direction of `features` weights, which is what gives a duality gap.
    pub fn is_coercive(&self, features: usize) -> bool {
        let grouped: usize = self.groups.iter().map(Vec::len).sum();
        let is_penalized = self.l2 > 0.0 || self.l1 > 0.0;
        let is_free = |&factor: &&f64| *factor == 0.0;
        let free = self.factors.iter().filter(is_free).count();
        let factors = self.groups.iter().flatten().filter_map(|&feature| self.factors.get(feature));
        is_penalized && factors.filter(is_free).count() == free
            || grouped == features
            || (self.high - self.low).is_finite()
    }

    pub(crate) fn prox_params(&self, penalized: usize) -> ProxParams {
        let (low, high) = self.f32_bounds();
        ProxParams {
            penalized,
            l2: self.l2 as f32,
            l1: self.l1 as f32,
            low,
            high,
            radius: self.group_strength as f32,
        }
    }

    pub fn value(&self, w: &[f64], classes: usize) -> f64 {
        let norms: f64 =
            self.group_indices(classes).map(|group| norm(group.map(|index| w[index]))).sum();
        (w.iter().enumerate().filter(|(_, w)| **w != 0.0))
            .map(|(j, w)| self.factor(j, classes) * (0.5 * self.l2 * w * w + self.l1 * w.abs()))
            .sum::<f64>()
            + self.group_strength * norms
    }

    /// The penalty's gradient, where a weight is neither zero nor at a bound.
    pub fn gradient(&self, w: &[f64], classes: usize) -> Vec<f64> {
        let mut gradient: Vec<_> = (w.iter().enumerate())
            .map(|(j, w)| self.factor(j, classes) * (self.l2 * w + self.l1.copysign(*w)))
            .collect();
        for group in self.group_indices(classes) {
            let scale = self.group_strength
                / norm(group.clone().map(|index| w[index])).max(f64::MIN_POSITIVE.sqrt());
            group.for_each(|index| gradient[index] += scale * w[index]);
        }
        gradient
    }

    /// Whether each weight may move either way without meeting a kink or a bound.
    pub fn free_mask(&self, w: &[f64], classes: usize) -> Vec<bool> {
        let (low, high) = self.f32_bounds();
        let is_free = |(j, &w): (usize, &f64)| {
            (w != 0.0 || self.l1 * self.factor(j, classes) == 0.0)
                && w > low.into()
                && w < high.into()
        };
        let mut free = Vec::from_iter(w.iter().enumerate().map(is_free));
        let zero_groups =
            self.group_indices(classes).filter(|group| group.clone().all(|index| w[index] == 0.0));
        zero_groups.flatten().for_each(|index| free[index] = false);
        free
    }

    /// The penalty's Hessian at `w`, times a `step` of the [free](Self::free_mask) weights.
    pub fn hessian_product(&self, w: &[f64], step: &[f64], classes: usize) -> Vec<f64> {
        let mut product = Vec::from_iter(
            step.iter().enumerate().map(|(j, step)| self.l2 * self.factor(j, classes) * step),
        );
        for group in self.group_indices(classes) {
            let group_norm = norm(group.clone().map(|index| w[index]));
            let radial = group.clone().map(|index| w[index] * step[index]).sum::<f64>()
                / (group_norm * group_norm);
            group.filter(|_| group_norm > 0.0).for_each(|index| {
                product[index] +=
                    self.group_strength / group_norm * (step[index] - radial * w[index])
            });
        }
        product
    }

    /// The w that minimises the penalty plus Σ (curvature/2)·w² − linear·w. `curvature` takes an index, and must be
    /// constant within a group.
    pub fn minimizer(
        &self,
        linear: impl Iterator<Item = f64>,
        curvature: impl Fn(usize) -> f64,
        classes: usize,
    ) -> Vec<f64> {
        let mut w: Vec<_> = linear
            .enumerate()
            .map(|(j, v)| self.soft_threshold(v, self.factor(j, classes)))
            .collect();
        for group in self.group_indices(classes) {
            let shrinkage =
                (1.0 - self.group_strength / norm(group.clone().map(|index| w[index]))).max(0.0);
            group.for_each(|index| w[index] *= shrinkage);
        }
        for (index, w) in w.iter_mut().enumerate() {
            let unclamped = if *w == 0.0 {
                0.0
            } else {
                *w / (self.l2 * self.factor(index, classes) + curvature(index))
            };
            *w = unclamped.clamp(self.low, self.high);
        }
        w
    }

    /// The u that minimises the penalty plus `dual_scaling`·v·u.
    pub fn conjugate_minimizer(&self, v: &[f64], dual_scaling: f64, classes: usize) -> Vec<f64> {
        self.minimizer(v.iter().map(|v| -dual_scaling * v), |_| 0.0, classes)
    }

    /// The largest factor, up to 1, at which a gradient `v` leaves v·w + penalty bounded below.
    pub fn dual_scaling(&self, v: &[f64], classes: usize) -> f64 {
        if self.l2 > 0.0 && !self.has_factors() {
            return 1.0;
        }
        let entry_scaling = |(j, &v): (usize, &f64)| {
            let factor = self.factor(j, classes);
            let (l1, l2) = (self.l1 * factor, self.l2 * factor);
            let unbounded = || if v > 0.0 { self.low } else { self.high }.is_infinite();
            if v.abs() > l1 && l2 == 0.0 && unbounded() { l1 / v.abs() } else { 1.0 }
        };
        let mut scalings: Vec<_> = v.iter().enumerate().map(entry_scaling).collect();
        for group in self.group_indices(classes) {
            let excess = |index: usize| self.soft_threshold(v[index], self.factor(index, classes));
            let unbalanced = group.clone().filter(|&index| scalings[index] < 1.0);
            let by_group = self.group_strength / norm(unbalanced.map(excess));
            let by_entries = group.clone().map(|index| scalings[index]).fold(1.0, f64::min);
            group.for_each(|index| scalings[index] = by_group.max(by_entries));
        }
        // The margin keeps rounding from leaving the result just outside.
        scalings.into_iter().fold(1.0, f64::min) * (1.0 - 1e-14)
    }

    /// The part of a gradient `v` that the L2 penalty at `w` and the L1 penalty cannot balance. There are no factors.
    pub fn excess_gradient(&self, w: &[f64], v: &[f64]) -> Vec<f64> {
        w.iter().zip(v).map(|(w, v)| self.soft_threshold(v + self.l2 * w, 1.0)).collect()
    }
}

pub(super) fn check_strength(name: &'static str, value: f64) -> Result<()> {
    if value > 0.0 { Bounds::Positive } else { Bounds::NonNegative }.check(name, value)
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}
