//! A working set's Hessian as a matrix, and the exact solves that it allows.

use super::cholesky::Cholesky;
use super::quadratic::{Model, StepHessian};
use super::set_penalty::{Coordinate, SetPenalty, norm};
use super::simd::{axpy, dot};
use crate::device::vectorized;

/// The most weights that one solve may stop at a kink or a bound.
const MAX_STOPS: usize = 256;
/// The least that an entry of a sample's diagonal may be, as a fraction of a typical one.
const SAMPLE_FLOOR: f64 = 0.3;
/// A column is aliased if its pivot is below the first of these fractions of its diagonal entry, which then gains the second.
const ALIASED_PIVOT: f64 = 1e-5;
const ALIASED_CURVATURE: f32 = 1e-3;
/// A secant is not trusted if its curvature is further than this factor from the matrix's.
const MAX_SECANT_RATIO: f64 = 20.0;
/// The fraction of an entry of the diagonal that an update leaves, whatever its rounding.
const MIN_KEPT_DIAGONAL: f32 = 1e-3;

/// A step, and the change in the gradient along it.
pub(super) struct Secant {
    pub step: Vec<f64>,
    pub change: Vec<f64>,
}

pub(super) struct GramHessian {
    width: usize,
    entries: Vec<f32>,
    /// H·d.
    product: Vec<f64>,
    /// The factor of the free weights' block, which outlives a step.
    factor: Cholesky,
    /// What the factor has added to the diagonal.
    factor_shifts: Vec<f64>,
    /// The multiply-adds of the coordinate updates since the last exact solve.
    sweep_work: u64,
}

fn cube(count: usize) -> u64 {
    (count as u64).pow(3)
}

impl GramHessian {
    /// Takes a symmetric matrix, row by row, and the greatest that each entry of its diagonal could be. A sample may have
    /// missed the few rows that a column is large in, so its diagonal is raised towards the median fraction of those `bounds`.
    pub fn new(mut entries: Vec<f32>, bounds: &[f64], is_sampled: bool) -> Self {
        let width = bounds.len();
        if is_sampled {
            let diagonal = entries.iter().step_by(width + 1).zip(bounds);
            let mut fractions =
                Vec::from_iter(diagonal.map(|(&entry, bound)| f64::from(entry) / bound));
            let floor =
                SAMPLE_FLOOR * *fractions.select_nth_unstable_by(width / 2, f64::total_cmp).1;
            let diagonal = entries.iter_mut().step_by(width + 1).zip(bounds);
            diagonal.for_each(|(entry, bound)| *entry = entry.max((floor * bound) as f32));
        }
        let (factor, factor_shifts) = Default::default();
        Self { width, entries, product: vec![0.0; width], factor, factor_shifts, sweep_work: 0 }
    }

    /// Adds curvature to each unpenalised weight whose column depends on those of others, as a full set of indicators does on the
    /// intercept's. Nothing else would keep rounding from carrying the weights far along such a flat direction.
    pub fn stiffen_aliased(&mut self, penalty: &SetPenalty) {
        let is_unpenalized =
            |&j: &usize| penalty.coordinates[j].l1 == 0.0 && penalty.coordinates[j].l2 == 0.0;
        // The intercepts come first, so that they stay free.
        let unpenalized =
            Vec::from_iter(penalty.singles.iter().rev().copied().filter(is_unpenalized));
        let mut factor = Cholesky::default();
        factor.extend(&unpenalized, |j, k| {
            f64::from(self.entries[j * self.width + k]) + f64::from(j == k) * 1e-30
        });
        for (&j, pivot) in unpenalized.iter().zip(factor.pivots()) {
            if pivot < ALIASED_PIVOT * self.diagonal(j) {
                self.entries[j * (self.width + 1)] *= 1.0 + ALIASED_CURVATURE;
            }
        }
    }

    /// Sets the step to zero.
    pub fn reset(&mut self) {
        self.product.fill(0.0);
    }

    /// The multiply-adds that it would take to replace the factor.
    pub fn refactoring_work(&self) -> u64 {
        cube(self.factor.members.len()) / 6
    }

    /// The BFGS update, which makes the matrix right along a secant. The factor is dropped, with credit for the next.
    pub fn update(&mut self, Secant { step, change }: &Secant) {
        let sweep_work = self.sweep_work;
        self.reset();
        step.iter()
            .enumerate()
            .filter(|(_, step)| **step != 0.0)
            .for_each(|(j, &step)| self.add(j, step));
        let (modelled, found) = (self.quadratic_form(step), dot(step, change));
        self.sweep_work = sweep_work;
        if !(MAX_SECANT_RATIO.recip()..=MAX_SECANT_RATIO).contains(&(found / modelled)) {
            return;
        }
        let scaled = |vector: &[f64], square: f64| {
            Vec::from_iter(vector.iter().map(|x| (x / square.sqrt()) as f32))
        };
        let (added, removed) = (scaled(change, found), scaled(&self.product, modelled));
        vectorized(
            #[inline(always)]
            || {
                for (j, row) in self.entries.chunks_exact_mut(self.width).enumerate() {
                    let (least, a, r) = (MIN_KEPT_DIAGONAL * row[j], added[j], removed[j]);
                    for ((entry, added), removed) in row.iter_mut().zip(&added).zip(&removed) {
                        *entry += a * added - r * removed;
                    }
                    row[j] = row[j].max(least);
                }
            },
        );
        self.sweep_work += 2 * self.refactoring_work();
        self.factor = Cholesky::default();
    }

    /// Makes the factor that of the `is_free` weights, unless that costs more than the sweeps have.
    fn update_factor(&mut self, model: &Model<'_>, w: &[f64], is_free: &[bool]) -> Option<()> {
        let penalty = model.penalty;
        let shifts = Vec::from_iter(
            model.damping.iter().zip(&penalty.coordinates).map(|(damping, c)| damping + c.l2),
        );
        // A group's curvature changes with its weights.
        if shifts != self.factor_shifts || !penalty.groups.is_empty() {
            (self.factor, self.factor_shifts) = (Cholesky::default(), shifts);
        }
        let members = &self.factor.members;
        let count = is_free.iter().filter(|&&is_free| is_free).count();
        let removed = Vec::from_iter((0..members.len()).filter(|&at| !is_free[members[at]]));
        let removing: u64 = removed.iter().map(|at| 3 * ((members.len() - at) as u64).pow(2)).sum();
        let updating = removing + (cube(count) - cube(members.len() - removed.len())) / 6;
        let refactoring = cube(count) / 6;
        // A factor that is at hand has shown that sweeps are slow, and is worth keeping up to date.
        let allowed = self.sweep_work + if members.is_empty() { 0 } else { refactoring / 2 };
        if updating.min(refactoring) > allowed {
            return None;
        }
        match updating < refactoring {
            true => removed.into_iter().rev().for_each(|at| self.factor.remove(at)),
            false => self.factor = Cholesky::default(),
        }

        let mut is_added = is_free.to_vec();
        self.factor.members.iter().for_each(|&j| is_added[j] = false);
        let mut added = Vec::from_iter((0..self.width).filter(|&j| is_added[j]));
        // Small weights come last, since they are the likeliest to go, and late rows are the cheapest to remove.
        let size = |j: usize| w[j].abs() * penalty.coordinates[j].scale;
        added.sort_by(|&j, &k| size(k).total_cmp(&size(j)));
        let mut group_of = vec![None; self.width];
        for (at, group) in penalty.groups.iter().enumerate() {
            let size = norm(group, w);
            group.iter().for_each(|&j| group_of[j] = Some((at, size)));
        }
        self.factor.extend(&added, |j, k| {
            let identity = f64::from(j == k);
            let of_group =
                group_of[j].filter(|_| group_of[j] == group_of[k]).map_or(0.0, |(_, size)| {
                    penalty.group_strength / size * (identity - (w[j] / size) * (w[k] / size))
                });
            f64::from(self.entries[j * self.width + k])
                + identity * self.factor_shifts[j]
                + of_group
        });
        Some(())
    }
}

impl StepHessian for GramHessian {
    const MAX_SWEEPS: usize = 1000;

    #[inline]
    fn diagonal(&self, j: usize) -> f64 {
        self.entries[j * (self.width + 1)].into()
    }

    #[inline]
    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn add(&mut self, j: usize, change: f64) {
        self.sweep_work += self.width as u64 + 64;
        vectorized(
            #[inline(always)]
            || axpy(&mut self.product, change, &self.entries[j * self.width..]),
        );
    }

    fn quadratic_form(&self, step: &[f64]) -> f64 {
        dot(step, &self.product)
    }

    /// An active-set method: it follows Newton's step until a weight meets a kink or a bound, fixes that weight, and solves
    /// again.
    fn exact_minimum(&mut self, model: &Model<'_>, w: &[f64]) -> Option<Vec<f64>> {
        let penalty = model.penalty;
        let coordinates = &penalty.coordinates;
        let mut is_free = Vec::from_iter(coordinates.iter().zip(w).map(|(c, &w)| c.is_free(w)));
        let mut slopes = Vec::from_iter((0..self.width).map(|j| {
            model.gradient_at(self, w, j)
                + coordinates[j].l2 * w[j]
                + coordinates[j].l1.copysign(w[j])
        }));
        for group in &penalty.groups {
            match norm(group, w) {
                0.0 => group.iter().for_each(|&j| is_free[j] = false),
                size => {
                    group.iter().for_each(|&j| slopes[j] += penalty.group_strength * w[j] / size)
                }
            }
        }
        self.update_factor(model, w, &is_free)?;
        self.sweep_work = 0;

        let mut minimum = w.to_vec();
        // The fraction of the first slopes that is left.
        let mut left = 1.0;
        for _ in 0..MAX_STOPS {
            let members = &self.factor.members;
            let mut step = Vec::from_iter(members.iter().map(|&j| -left * slopes[j]));
            self.factor.solve(&mut step);
            let stops = members.iter().zip(&step).enumerate().filter_map(|(at, (&j, &step))| {
                let end = next_stop(&coordinates[j], minimum[j], step);
                ((end - minimum[j]).abs() < step.abs())
                    .then(|| ((end - minimum[j]) / step, at, end))
            });
            let first_stop = stops.min_by(|a, b| a.0.total_cmp(&b.0));
            let length = first_stop.map_or(1.0, |(length, ..)| length);
            members.iter().zip(&step).for_each(|(&j, step)| minimum[j] += length * step);
            let Some((_, at, end)) = first_stop else { break };
            minimum[members[at]] = end;
            self.factor.remove(at);
            left *= 1.0 - length;
        }
        minimum.iter().all(|w| w.is_finite()).then_some(minimum)
    }
}

/// The first kink or bound that `w` meets in the direction of `step`. It may be infinite.
fn next_stop(coordinate: &Coordinate, w: f64, step: f64) -> f64 {
    let passes_kink = coordinate.l1 > 0.0 && w * step <= 0.0;
    match step > 0.0 {
        true => coordinate.high.min(if passes_kink { 0.0 } else { f64::INFINITY }),
        false => coordinate.low.max(if passes_kink { 0.0 } else { f64::NEG_INFINITY }),
    }
}
