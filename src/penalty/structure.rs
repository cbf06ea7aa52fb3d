//! Penalties that couple weights, and so have no cheap proximal step.

use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use ndarray::Array2;

use super::separable::check_strength;
use super::{Constraint, PenaltySpec};
use crate::storage::RunIdentity;
use crate::weights::Weights;
use crate::{Error, Result};

/// A penalty on differences or groups of weights, or a [`Constraint`] on them.
///
/// Features count from 0. Under the softmax, differences are taken within each class, and a group
/// holds every class's weights.
///
/// ```
/// use gradwell::ndarray::{Array2, array};
/// use gradwell::{Dataset, Device, Loss, Problem, Solver, Structure};
///
/// let data = Dataset::values(Array2::eye(4), array![0.0, 0.0, 3.0, 3.0])?;
/// let problem = Problem::new(&data, Loss::Square).l2(0.0).intercept(false);
/// let steps = problem.structure(Structure::total_variation(0.25));
/// let solution = steps.solve(&Device::auto()?, Solver::auto())?;
/// let (w, _) = solution.model().weights().layers().next().unwrap();
/// assert!(w[(0, 0)] == w[(0, 1)] && (w[(0, 0)] - 0.5).abs() < 1e-3);
/// # Ok::<(), gradwell::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Structure {
    /// Each term, with its strength.
    pub(crate) terms: Vec<(Arc<dyn Term>, f64)>,
    pub(crate) constraints: Vec<Constraint>,
}

/// An edge of a [graph](Structure::graph): two features, and a weight that is 1 unless given.
///
/// It converts from `(j, k)` and from `(j, k, weight)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub(crate) ends: [usize; 2],
    pub(crate) weight: f64,
}

impl Edge {
    /// Its two features, counted from 0.
    pub fn ends(&self) -> (usize, usize) {
        self.ends.into()
    }

    /// Its weight. A negative one ties each feature to the other's opposite.
    pub fn weight(&self) -> f64 {
        self.weight
    }
}

impl From<(usize, usize)> for Edge {
    fn from((j, k): (usize, usize)) -> Self {
        (j, k, 1.0).into()
    }
}

impl From<(usize, usize, f64)> for Edge {
    fn from((j, k, weight): (usize, usize, f64)) -> Self {
        Self { ends: [j, k], weight }
    }
}

/// A penalty that a solver splits off: its strength times a sum over edges, and over the norms of groups.
pub(crate) trait Term: Debug + Send + Sync + RefUnwindSafe {
    fn spec(&self) -> &'static PenaltySpec;
    fn check(&self, strength: f64, features: usize, classes: usize) -> Result<()>;

    /// Adds what a checkpoint must match, under names that end in `suffix`.
    fn identify(&self, suffix: &str, identity: &mut RunIdentity);

    fn for_each_edge(&self, _features: usize, _on_edge: &mut dyn FnMut(Edge)) {}

    fn groups(&self) -> Option<&[Vec<usize>]> {
        None
    }
}

impl Structure {
    /// The sum of two structures. At most one may hold a constraint.
    #[must_use]
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.terms.extend(other.terms);
        self.constraints.extend(other.constraints);
        self
    }

    pub(super) fn from_term(term: impl Term + 'static, strength: f64) -> Self {
        Self { terms: vec![(Arc::new(term), strength)], constraints: Vec::new() }
    }

    /// The terms whose strength is not zero.
    pub(crate) fn active(&self) -> impl Iterator<Item = &(Arc<dyn Term>, f64)> {
        self.terms.iter().filter(|(_, strength)| *strength != 0.0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.active().next().is_none() && self.constraints.is_empty()
    }

    /// Whether it penalises anything, as opposed to only constraining it.
    pub(crate) fn has_penalty(&self) -> bool {
        let penalises =
            |Constraint { penalty, .. }: &Constraint| penalty.l1 > 0.0 || penalty.is_grouped();
        self.active().next().is_some() || self.constraints.iter().any(penalises)
    }

    /// The y of its constraint, if it has one, with a row for each of a linear model's outputs.
    pub(crate) fn constraint_y(&self, weights: &Weights, y: &[f32]) -> Option<Array2<f32>> {
        Some(self.constraints.first()?.y(&weights.layers[0].weight, y))
    }

    pub(crate) fn identify(&self, identity: &mut RunIdentity) {
        for (index, (term, strength)) in self.active().enumerate() {
            let suffix = if index == 0 { String::new() } else { format!(" of part {}", index + 1) };
            term.identify(&suffix, identity);
            identity.add(&format!("strength{suffix}"), strength);
        }
        self.constraints.iter().for_each(|constraint| constraint.identify(identity));
    }

    pub(crate) fn check(&self, features: usize, classes: usize) -> Result<()> {
        for (term, strength) in &self.terms {
            check_strength("strength", *strength)?;
            term.check(*strength, features, classes)?;
        }
        match &self.constraints[..] {
            [] => Ok(()),
            [constraint] => constraint.check(features, classes),
            _ => Err(Error::setting("structure", "it takes one constraint: stack their rows")),
        }
    }
}

impl From<Constraint> for Structure {
    fn from(constraint: Constraint) -> Self {
        Self { terms: Vec::new(), constraints: vec![constraint] }
    }
}
