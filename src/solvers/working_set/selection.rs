//! Choosing a working set.
//!
//! A *unit* is a group, or a weight that is in none. One that is zero stays so while its gradient is within its threshold.
//! Units are ranked by how far past that threshold they are, over the size of their columns. That is the distance that the
//! dual variables must move to change the answer, by which gap-safe rules screen (Ndiaye et al. 2017).

use super::set_penalty::Coordinate;
use super::subproblem::first_sample_rows;
use crate::linear::{DesignMatrix, LinearObjective};
use crate::penalty::Penalty;

/// A set for a matrix has at least this many weights.
const MIN_MATRIX_WIDTH: usize = 64;
/// It is at most twice the support. Off a path, it holds the survivors of screening and a few spare weights.
const SUPPORT_PER_SPARE_WEIGHT: usize = 5;
/// A set for coordinate descent on the columns, where a weight that stays zero costs little, has room for this many weights,
/// and for this many times the support.
const MIN_COLUMNS: usize = 512;
const COLUMNS_GROWTH: usize = 3;
/// A sweep over a sparse set's matrix must cost no more than this many sweeps over its columns.
const MAX_MATRIX_SWEEP: f64 = 2.0;

#[derive(Clone, Copy)]
enum Unit {
    Weight(u32),
    Group(u32),
}

#[derive(Clone, Copy)]
struct Ranked {
    unit: Unit,
    /// The violation of its optimality condition. It is negative in a unit that is zero with some room to spare.
    score: f32,
}

/// The units at a point.
pub(super) struct Ranking<'a> {
    design: &'a DesignMatrix,
    penalty: &'a Penalty,
    weights: &'a [f64],
    gradient: &'a [f64],
    /// The *support*: those that are not held at zero by the penalty.
    support: Vec<Ranked>,
    /// Those that are zero, and that screening has not discarded.
    survivors: Vec<Ranked>,
    /// Whether a set should have room for the penalties to come.
    is_for_path: bool,
}

impl<'a> Ranking<'a> {
    /// A unit that is zero is discarded if its gradient is within `screening` times its threshold.
    pub fn new(
        problem: &LinearObjective<'a>,
        weights: &'a [f64],
        gradient: &'a [f64],
        screening: f64,
    ) -> Self {
        let (design, penalty) = (problem.design, problem.penalty);
        let mut ranking = Self {
            design,
            penalty,
            weights,
            gradient,
            support: Vec::new(),
            survivors: Vec::new(),
            is_for_path: screening < 1.0,
        };
        let (mut support, mut survivors) = (Vec::new(), Vec::new());
        ranking.for_each_unit(screening, |ranked, is_zero| {
            if is_zero { &mut survivors } else { &mut support }.push(ranked)
        });
        (ranking.support, ranking.survivors) = (support, survivors);
        ranking
    }

    /// Calls `visit` with each unit that `screening` does not discard, and whether the penalty holds it at zero.
    fn for_each_unit(&self, screening: f64, mut visit: impl FnMut(Ranked, bool)) {
        let Self { design, penalty, weights, gradient, .. } = *self;
        let classes = design.classes;
        let mut is_grouped = vec![false; if penalty.is_grouped() { design.features } else { 0 }];
        penalty.groups.iter().flatten().for_each(|&feature| is_grouped[feature] = true);
        for index in
            penalty.past_least_threshold(&weights[..design.penalized_len()], gradient, screening)
        {
            let (w, g) = (weights[index], gradient[index]);
            if is_grouped.get(index / classes) == Some(&true) {
                continue;
            }
            let Some(coordinate) = Coordinate::new(design, penalty, index) else { continue };
            let is_zero = w == 0.0 && !coordinate.is_free(w);
            let violation = if is_zero {
                coordinate.pull(g) - coordinate.l1
            } else {
                coordinate.violation(w, g)
            };
            if !is_zero || screening == 0.0 || coordinate.pull(g) > screening * coordinate.l1 {
                let score = (violation / coordinate.scale) as f32;
                visit(Ranked { unit: Unit::Weight(index as u32), score }, is_zero);
            }
        }

        for (group, indices) in penalty.group_indices(classes).enumerate() {
            let members =
                indices.filter_map(|index| Some((index, Coordinate::new(design, penalty, index)?)));
            let norm = |value: &dyn Fn(usize, Coordinate) -> f64| {
                members
                    .clone()
                    .map(|(index, coordinate)| value(index, coordinate).powi(2))
                    .sum::<f64>()
                    .sqrt()
            };
            let (size, scale, strength) =
                (norm(&|index, _| weights[index]), norm(&|_, c| c.scale), penalty.group_strength);
            let violation = if size > 0.0 {
                norm(&|index, c| {
                    c.violation(weights[index], gradient[index] + strength * weights[index] / size)
                })
            } else {
                let excess = |l1_factor: f64| {
                    norm(&|index, c| (gradient[index].abs() - l1_factor * c.l1).max(0.0))
                };
                if scale == 0.0 || excess(screening) < screening * strength {
                    continue;
                }
                excess(1.0) - strength
            };
            visit(
                Ranked { unit: Unit::Group(group as u32), score: (violation / scale) as f32 },
                size == 0.0,
            );
        }
    }

    /// The weights of a unit whose columns are not all zero.
    fn indices(&self, unit: Unit) -> impl Iterator<Item = usize> {
        let classes = self.design.classes;
        let (single, features) = match unit {
            Unit::Weight(index) => (Some(index as usize), &[][..]),
            Unit::Group(group) => (None, &self.penalty.groups[group as usize][..]),
        };
        let used =
            features.iter().filter(|&&feature| self.design.inlier_mean_squares[feature] > 0.0);
        single
            .into_iter()
            .chain(used.flat_map(move |feature| feature * classes..(feature + 1) * classes))
    }

    /// Whether a set of these sorted indices holds every unit that may have to move.
    pub fn is_covered_by(&self, set: &[usize]) -> bool {
        let first = |ranked: &Ranked| self.indices(ranked.unit).next();
        self.survivors
            .iter()
            .chain(&self.support)
            .filter_map(first)
            .all(|index| set.binary_search(&index).is_ok())
    }

    /// Whether a set holds every weight whose column is not all zero.
    pub fn is_exhausted_by(&self, set: &[usize]) -> bool {
        let used = self.design.inlier_mean_squares.iter().filter(|&&square| square > 0.0);
        used.take(set.len() + 1).count() * self.design.classes == set.len()
    }

    fn size(&self, units: &[Ranked]) -> usize {
        units.iter().map(|ranked| self.indices(ranked.unit).count()).sum()
    }

    /// A set whose Hessian is to be a matrix, and whether coordinate descent on the columns would be better. It is filled up
    /// with units that were screened out, so that it lasts longer.
    pub fn for_matrix(&self) -> (Vec<usize>, bool) {
        let design = self.design;
        let (support, max_width) = (self.size(&self.support), design.max_gram_width());
        let growth = match self.is_for_path {
            true => support,
            false => support.min(self.size(&self.survivors) + support / SUPPORT_PER_SPARE_WEIGHT),
        };
        let mut width = (support + growth).max(self.cheap_width());
        if 3 * width >= 2 * design.penalized_len() {
            width = design.penalized_len();
        }
        let room = max_width.saturating_sub(design.intercepts().len());
        let width = width.min(room);
        let is_crowded = support + self.size(&self.survivors).min(support / 8) > room;
        let mut others = Vec::new();
        if is_crowded {
            // The weights that are not zero must take turns too.
            others.extend(self.support.iter().chain(&self.survivors));
        } else if support + self.size(&self.survivors) >= width {
            others.extend(&self.survivors);
        } else {
            self.for_each_unit(0.0, |ranked, is_zero| others.extend(is_zero.then_some(ranked)));
        }
        let indices = self.best(if is_crowded { &[] } else { &self.support }, others, width);
        let stored: f64 =
            indices.iter().map(|index| design.column_density(index / design.classes)).sum();
        let is_too_sparse = design.is_sparse()
            && (indices.len() as f64).powi(2) > MAX_MATRIX_SWEEP * stored * design.rows() as f64;
        (indices, is_crowded || is_too_sparse)
    }

    /// A set for coordinate descent on the columns.
    pub fn for_columns(&self) -> Vec<usize> {
        let width = (COLUMNS_GROWTH * self.size(&self.support)).max(MIN_COLUMNS);
        self.best(&self.support, self.survivors.clone(), width)
    }

    /// The width of a Hessian that costs about as much as a pass over the data.
    fn cheap_width(&self) -> usize {
        let design = self.design;
        if design.is_sparse() {
            return MIN_COLUMNS;
        }
        let cost_model = design.device.limits().cost_model;
        let pass = (design.rows() * design.width()) as f64 * cost_model.dense_read as f64;
        let per_entry = first_sample_rows(design, 0) as f64 * cost_model.gram_multiply_add as f64;
        ((pass / per_entry).sqrt() as usize).min(design.rows() / 2).max(MIN_MATRIX_WIDTH)
    }

    /// The sorted indices of the `kept` units, of the best of the `others` up to `width` weights, and of the intercepts. At
    /// least one of the others is taken.
    fn best(&self, kept: &[Ranked], mut others: Vec<Ranked>, width: usize) -> Vec<usize> {
        let by_score = |a: &Ranked, b: &Ranked| b.score.total_cmp(&a.score);
        if others.len() > width {
            others.select_nth_unstable_by(width, by_score);
            others.truncate(width + 1);
        }
        others.sort_by(by_score);
        let mut indices = Vec::from_iter(kept.iter().flat_map(|ranked| self.indices(ranked.unit)));
        for (rank, ranked) in others.iter().enumerate() {
            if rank > 0 && indices.len() + self.indices(ranked.unit).count() > width {
                break;
            }
            indices.extend(self.indices(ranked.unit));
        }
        indices.extend(self.design.intercepts());
        indices.sort_unstable();
        indices
    }
}
