//! What a regularisation path covers.

use crate::bounds::{Bounds, check_at_least_one};
use crate::{Error, Result, Solver};

const MAX_POINTS: usize = 10_000;

/// The penalty that changes along a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PathPenalty {
    /// From the least l1 that makes every weight zero. The problem's l2 stays, and is 0 unless it is set.
    L1,
    /// From an l2 that makes every weight small: ten times the trace of the loss's Hessian. The problem's l1 stays.
    L2,
}

named_choices!(PathPenalty as "over" { L1 => "l1", L2 => "l2" });

/// The settings of [`Problem::path`](crate::Problem::path).
#[derive(Clone, Debug)]
pub struct PathSettings {
    pub(super) points: usize,
    pub(super) min_ratio: Option<f64>,
    pub(super) folds: Option<usize>,
    /// The caller's own l2 and l1 for each point.
    pub(super) penalties: Option<Vec<(f64, f64)>>,
    pub(super) over: PathPenalty,
    pub(super) solver: Solver,
}

impl PathSettings {
    /// A path of this many values of l1, evenly spaced in their logarithm, with no cross-validation.
    pub fn new(points: usize) -> Self {
        Self {
            points,
            min_ratio: None,
            folds: None,
            penalties: None,
            over: PathPenalty::L1,
            solver: Solver::auto(),
        }
    }

    /// A path through these pairs of an L2 and an L1 penalty, in place of the problem's own. Neither may rise.
    pub fn through(penalties: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let penalties = Vec::from_iter(penalties);
        let over = if penalties.iter().any(|&(_, l1)| l1 > 0.0) {
            PathPenalty::L1
        } else {
            PathPenalty::L2
        };
        Self { over, points: penalties.len(), penalties: Some(penalties), ..Self::default() }
    }

    /// Sets the last penalty as a fraction of the first. Over l1 the default is 0.001, or 0.01 with more features than
    /// rows. Over l2 it is 1e-7.
    #[must_use]
    pub fn min_ratio(self, ratio: f64) -> Self {
        Self { min_ratio: Some(ratio), ..self }
    }

    /// Cross-validates each point in this many folds. Rows are dealt to them at random, by the solver's seed, and each class
    /// evenly. Missing values are imputed, and features standardised, from each fold's training rows alone.
    #[must_use]
    pub fn folds(self, folds: usize) -> Self {
        Self { folds: Some(folds), ..self }
    }

    /// Sets the penalty that changes.
    #[must_use]
    pub fn over(self, over: PathPenalty) -> Self {
        Self { over, ..self }
    }

    /// Sets the solver, whose tolerance and cap on passes hold for each point.
    #[must_use]
    pub fn solver(self, solver: impl Into<Solver>) -> Self {
        Self { solver: solver.into(), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_at_least_one("points", self.points as u64)?;
        if self.points > MAX_POINTS {
            return Err(Error::Limit(format!(
                "{} points are past a path's limit of {MAX_POINTS}",
                self.points
            )));
        }
        if let Some(penalties) = &self.penalties {
            for &(l2, l1) in penalties {
                Bounds::NonNegative.check("l2", l2).and(Bounds::NonNegative.check("l1", l1))?;
            }
            if !penalties.is_sorted_by(|before, after| before.0 >= after.0 && before.1 >= after.1) {
                return Err(Error::setting("penalties", "those of a path must not rise"));
            }
        }
        if self.folds.is_some_and(|folds| folds < 2) {
            return Err(Error::setting("folds", "cross-validation needs at least 2"));
        }
        if self.solver.checkpoints.any_is_set() {
            return Err(Error::setting("checkpoint", "it holds one run, and a path has several"));
        }
        self.min_ratio.map_or(Ok(()), |ratio| Bounds::BetweenZeroAndOne.check("min ratio", ratio))
    }

    /// The penalty at each point, for data of this shape.
    pub(super) fn grid(&self, first: f64, rows: usize, features: usize) -> Vec<f64> {
        let ratio = self.min_ratio.unwrap_or(match self.over {
            PathPenalty::L1 if features > rows => 1e-2,
            PathPenalty::L1 => 1e-3,
            PathPenalty::L2 => 1e-7,
        });
        let steps = (self.points - 1).max(1) as f64;
        (0..self.points).map(|point| first * ratio.powf(point as f64 / steps)).collect()
    }
}

impl Default for PathSettings {
    /// A hundred points.
    fn default() -> Self {
        Self::new(100)
    }
}
