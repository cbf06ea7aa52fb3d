//! What following a regularisation path gives.

use std::sync::Arc;

use ndarray::{Array1, ArrayViewMut2};
use serde::Serialize;

use super::PathPenalty;
use crate::storage::RunIdentity;
use crate::weights::Layer;
use crate::{Model, Report};

/// One penalty of a [`RegularizationPath`], and its fit to all rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PathPoint {
    /// The L1 penalty.
    pub l1: f64,
    /// The L2 penalty.
    pub l2: f64,
    /// The mean loss plus the penalty.
    pub objective: f64,
    /// The relative duality gap, as [`Solution::gap`](crate::Solution::gap) gives it.
    pub gap: Option<f64>,
    /// Whether this fit, and that of every fold, met the tolerance.
    pub converged: bool,
    /// The number of weights that are not zero, without the intercept or an offset.
    pub nonzeros: usize,
    /// With cross-validation: the weighted mean loss of the rows, each under the model of the folds that do not hold it.
    pub cv_loss: Option<f64>,
    /// The standard error of that mean, from its spread among the folds.
    pub cv_standard_error: Option<f64>,
}

/// A linear model's layer without its zeros, so that a long path of a wide model takes little memory.
#[derive(Clone, Debug)]
pub(super) struct SparseLayer {
    /// Each weight, after its index in the layer.
    weights: Vec<(u32, f32)>,
    pub bias: Array1<f32>,
}

impl SparseLayer {
    pub fn new(layer: &Layer) -> Self {
        let (values, mut weights) = (layer.weight.as_standard_layout(), Vec::new());
        let blocks =
            (0..).step_by(32).zip(values.as_slice().expect("the standard layout").chunks(32));
        // Most blocks are all zeros, which this test finds without a branch for each.
        for (first, block) in
            blocks.filter(|(_, block)| block.iter().fold(0, |bits, w| bits | w.to_bits() << 1) != 0)
        {
            weights
                .extend((first..).zip(block.iter().copied()).filter(|&(_, weight)| weight != 0.0));
        }
        Self { weights, bias: layer.bias.clone() }
    }

    pub fn nonzeros(&self) -> usize {
        self.weights.len()
    }

    /// Writes the weights to a matrix of zeros.
    pub fn fill(&self, mut matrix: ArrayViewMut2<'_, f32>) {
        let features = matrix.ncols();
        for &(index, weight) in &self.weights {
            matrix[(index as usize / features, index as usize % features)] = weight;
        }
    }
}

/// Linear models for a falling sequence of penalties. See [`Problem::path`](crate::Problem::path).
#[derive(Clone, Debug)]
pub struct RegularizationPath {
    pub(super) points: Vec<PathPoint>,
    /// What each point's model has of its own.
    pub(super) fits: Vec<(SparseLayer, RunIdentity)>,
    /// What the models share, with weights of zero.
    pub(super) template: Model,
    pub(super) over: PathPenalty,
    pub(super) solver: &'static str,
    pub(super) report: Report,
}

impl RegularizationPath {
    /// The points, from the strongest penalty.
    pub fn points(&self) -> &[PathPoint] {
        &self.points
    }

    /// The model of a point.
    ///
    /// # Panics
    ///
    /// If there is no point of this index.
    pub fn model(&self, point: usize) -> Model {
        let (layer, facts) = &self.fits[point];
        let mut model = self.template.clone();
        layer.fill(model.weights.layers[0].weight.view_mut());
        model.weights.layers[0].bias.assign(&layer.bias);
        Arc::make_mut(&mut model.training).facts = facts.clone();
        model
    }

    /// With cross-validation: the index of the point of least loss, or the first of several.
    pub fn best(&self) -> Option<usize> {
        let losses = self
            .points
            .iter()
            .enumerate()
            .filter_map(|(index, point)| Some((index, point.cv_loss?)));
        losses.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    /// With cross-validation: the index of the strongest penalty whose loss is within one standard error of the best's.
    pub fn within_one_standard_error(&self) -> Option<usize> {
        let best = &self.points[self.best()?];
        let limit = best.cv_loss? + best.cv_standard_error?;
        self.points
            .iter()
            .position(|point| point.cv_loss.is_some_and(|loss| loss <= limit))
            .or(self.best())
    }

    /// Whether every fit met the tolerance.
    pub fn converged(&self) -> bool {
        self.points.iter().all(|point| point.converged)
    }

    /// The penalty that changes along it.
    pub fn over(&self) -> PathPenalty {
        self.over
    }

    /// The name of the solver of its last point.
    pub fn solver(&self) -> &'static str {
        self.solver
    }

    /// The cost of all its fits, with those of the folds.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
