//! The penalty on a working set, weight by weight, and how far those weights are from optimal.

use crate::linear::DesignMatrix;
use crate::penalty::Penalty;

/// One weight's penalty, but for any group's.
#[derive(Clone, Copy)]
pub(super) struct Coordinate {
    pub l1: f64,
    pub l2: f64,
    pub low: f64,
    pub high: f64,
    /// The root mean square of its column, without outliers. A gradient over this does not depend on the column's unit.
    pub scale: f64,
}

impl Coordinate {
    /// That of an index of a point, unless its column is all zero.
    #[inline]
    pub fn new(design: &DesignMatrix, penalty: &Penalty, index: usize) -> Option<Self> {
        let scale = design.inlier_mean_squares[index / design.classes].sqrt();
        if index >= design.penalized_len() {
            return Some(Self {
                l1: 0.0,
                l2: 0.0,
                low: f64::NEG_INFINITY,
                high: f64::INFINITY,
                scale,
            });
        }
        let (factor, (low, high)) = (penalty.factor(index, design.classes), penalty.f32_bounds());
        let bound =
            |given: f64, rounded: f32| if given.is_finite() { rounded.into() } else { given };
        let (low, high) = (bound(penalty.low, low), bound(penalty.high, high));
        (scale > 0.0).then_some(Self {
            l1: factor * penalty.l1,
            l2: factor * penalty.l2,
            low,
            high,
            scale,
        })
    }

    /// Whether `w` is at no kink and no bound.
    #[inline]
    pub fn is_free(&self, w: f64) -> bool {
        (w != 0.0 || self.l1 == 0.0) && w > self.low && w < self.high
    }

    /// How strongly a `gradient` pulls a weight away from zero, in a direction that the bounds allow.
    #[inline]
    pub fn pull(&self, gradient: f64) -> f64 {
        let up = if self.high > 0.0 { -gradient } else { f64::MIN };
        up.max(if self.low < 0.0 { gradient } else { f64::MIN })
    }

    /// The steepest rate at which moving `w` lowers the objective, if all else in it has this `gradient`.
    #[inline]
    pub fn violation(&self, w: f64, gradient: f64) -> f64 {
        let smooth = gradient + self.l2 * w;
        let up =
            if w < self.high { -smooth - if w < 0.0 { -self.l1 } else { self.l1 } } else { 0.0 };
        let down =
            if w > self.low { smooth - if w > 0.0 { -self.l1 } else { self.l1 } } else { 0.0 };
        up.max(down).max(0.0)
    }

    /// The w that minimises the penalty plus (curvature/2)·w² − linear·w.
    #[inline]
    pub fn minimizer(&self, linear: f64, curvature: f64) -> f64 {
        let thresholded = linear - linear.max(-self.l1).min(self.l1);
        (thresholded / (curvature + self.l2)).max(self.low).min(self.high)
    }

    /// The penalty at `to`, less that at `from`.
    #[inline]
    fn change(&self, from: f64, to: f64) -> f64 {
        self.l1 * (to.abs() - from.abs()) + 0.5 * self.l2 * (to - from) * (to + from)
    }
}

/// Weights are numbered by their place in the set.
pub(super) struct SetPenalty {
    pub coordinates: Vec<Coordinate>,
    /// The weights that are in no group.
    pub singles: Vec<usize>,
    pub groups: Vec<Vec<usize>>,
    pub group_strength: f64,
    /// The number of weights before the intercepts.
    penalized: usize,
}

/// How far a set's weights are from its minimum.
#[derive(Clone, Copy)]
pub(super) struct Distance {
    /// The largest violation of a weight's optimality condition, over its scale.
    pub violation: f64,
    /// An estimate of the relative duality gap that a certificate would find, if no other weights had to move.
    pub gap: f64,
}

impl SetPenalty {
    /// That of the weights at these sorted `indices` of a point.
    pub fn new(design: &DesignMatrix, penalty: &Penalty, indices: &[usize]) -> Self {
        let coordinate = |&index: &usize| {
            Coordinate::new(design, penalty, index).expect("a column that is used")
        };
        let places = |group| {
            Vec::from_iter(Iterator::filter_map(group, |index| indices.binary_search(&index).ok()))
        };
        let groups = Vec::from_iter(
            penalty.group_indices(design.classes).map(places).filter(|g| !g.is_empty()),
        );
        let mut is_single = vec![true; indices.len()];
        groups.iter().flatten().for_each(|&j| is_single[j] = false);
        Self {
            coordinates: indices.iter().map(coordinate).collect(),
            singles: (0..indices.len()).filter(|&j| is_single[j]).collect(),
            groups,
            group_strength: penalty.group_strength,
            penalized: indices.len() - design.intercepts().len(),
        }
    }

    /// The penalty at `to`, less that at `from`, without cancellation.
    pub fn change(&self, from: &[f64], to: &[f64]) -> f64 {
        let of_group = |group: &Vec<usize>| {
            let squares: f64 = group.iter().map(|&j| (to[j] - from[j]) * (to[j] + from[j])).sum();
            squares / (norm(group, from) + norm(group, to)).max(f64::MIN_POSITIVE)
        };
        let weights = self.coordinates.iter().zip(from.iter().zip(to));
        weights.map(|(coordinate, (&from, &to))| coordinate.change(from, to)).sum::<f64>()
            + self.group_strength * self.groups.iter().map(of_group).sum::<f64>()
    }

    pub fn value(&self, w: &[f64]) -> f64 {
        self.change(&vec![0.0; w.len()], w)
    }

    /// The distance of `w`, where the mean loss has this value, `gradient` and typical `curvature`.
    pub fn distance(&self, w: &[f64], gradient: &[f64], loss: f64, curvature: f64) -> Distance {
        let coordinates = &self.coordinates;
        let mut violations =
            Vec::from_iter((0..w.len()).map(|j| coordinates[j].violation(w[j], gradient[j])));
        let mut thresholds = Vec::from_iter(coordinates.iter().map(|coordinate| coordinate.l1));
        for group in &self.groups {
            let (size, strength) = (norm(group, w), self.group_strength);
            let shrinkage = (1.0 - strength / norm(group, &violations)).max(0.0);
            for &j in group {
                violations[j] = match size > 0.0 {
                    true => coordinates[j].violation(w[j], gradient[j] + strength * w[j] / size),
                    false => shrinkage * violations[j],
                };
                thresholds[j] += strength / (group.len() as f64).sqrt();
            }
        }

        let penalty = self.value(w);
        let objective = (loss + penalty).max(f64::MIN_POSITIVE);
        // Making the dual variables sum to zero moves every other gradient by about this, times its scale.
        let imbalance = violations[self.penalized..].iter().copied().fold(0.0, f64::max);
        let (mut gap, mut infeasibility, mut unpenalized) = (0.0, 0.0_f64, 0.0);
        for (j, coordinate) in coordinates.iter().enumerate() {
            let is_moved = j < self.penalized && w[j] != 0.0;
            let violation =
                violations[j] + if is_moved { imbalance * coordinate.scale } else { 0.0 };
            if coordinate.l2 > 0.0 {
                gap += 0.5 * violation * violation / coordinate.l2;
            } else if thresholds[j] > 0.0 {
                gap += violation * w[j].abs();
                infeasibility = infeasibility.max(violation / thresholds[j]);
            } else {
                unpenalized += (violation / coordinate.scale).powi(2) / (curvature * objective);
            }
        }
        // A ridge takes up any gradient, so the intercepts then count only through the imbalance.
        let is_ridged = coordinates[..self.penalized].iter().all(|coordinate| coordinate.l2 > 0.0);
        gap += infeasibility * (penalty + infeasibility * loss);
        let scaled = violations.iter().zip(coordinates).map(|(violation, c)| violation / c.scale);
        Distance {
            violation: scaled.fold(0.0, f64::max),
            gap: gap / objective + if is_ridged { unpenalized } else { unpenalized.sqrt() },
        }
    }
}

pub(super) fn norm(group: &[usize], values: &[f64]) -> f64 {
    group.iter().map(|&j| values[j] * values[j]).sum::<f64>().sqrt()
}
