//! Rows of features with their targets, in host memory.

use std::fmt::{Display, Write};
use std::sync::Arc;

use ndarray::{ArcArray2, Axis, CowArray, Dimension};
use rand::seq::SliceRandom;

use super::features::into_matrix;
use super::{
    Draw, Features, Labeler, Labels, Schema, Statistics, check_finite, check_width, generator,
};
use crate::device::HostMatrix;
use crate::storage::Identity;
use crate::{Error, Result};

/// Rows of features, each with a class or with values to predict.
///
/// The features may be dense or sparse: see [`Features`]. Clones and splits share the data.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) matrix: HostMatrix,
    pub(crate) targets: Targets,
    /// One for each row of the matrix.
    pub(crate) weights: Option<Arc<[f32]>>,
    /// The rows of the matrix that this set holds.
    pub(crate) members: Arc<[u32]>,
    pub(crate) statistics: Arc<Statistics>,
    pub(crate) schema: Arc<Schema>,
}

/// One entry or row for each row of a data set's matrix.
#[derive(Clone)]
pub(crate) enum Targets {
    Classes { labels: Arc<Labels>, of_row: Arc<[u32]> },
    Values(ArcArray2<f32>),
}

impl From<Labeler> for Targets {
    fn from(labeler: Labeler) -> Self {
        let (labels, of_row) = labeler.finish();
        Self::Classes { labels: Arc::new(labels), of_row: of_row.into() }
    }
}

impl Dataset {
    /// A classification set. Labels may be numbers or text; the classes are in their sorted order.
    pub fn classes(
        features: impl Into<Features>,
        labels: impl IntoIterator<Item: Display>,
    ) -> Result<Self> {
        let (mut labeler, mut text) = (Labeler::default(), String::new());
        for (row, label) in labels.into_iter().enumerate() {
            text.clear();
            if write!(text, "{label}").is_err() || ["NaN", "inf", "-inf"].contains(&text.as_str()) {
                return Err(Error::Data(format!("the label of row {row} is {text}")));
            }
            labeler.push(&text);
        }
        Self::new(features.into(), labeler.into())
    }

    /// A regression set. `targets` has a value for each row, or a row of values.
    pub fn values<'a, D: Dimension>(
        features: impl Into<Features>,
        targets: impl Into<CowArray<'a, f32, D>>,
    ) -> Result<Self> {
        let mut targets = targets.into().into_dyn();
        let axes = targets.ndim();
        if axes == 1 {
            targets.insert_axis_inplace(Axis(1));
        }
        let targets = (targets.into_dimensionality())
            .map_err(|_| Error::Shape(format!("the targets have {axes} axes, not one or two")))?;
        Self::new(features.into(), Targets::Values(into_matrix(targets)))
    }

    /// Gives each row a weight in the training loss. Only their ratios matter.
    pub fn weighted(mut self, weights: &[f32]) -> Result<Self> {
        if weights.len() != self.rows() {
            let (rows, given) = (self.rows(), weights.len());
            return Err(Error::Shape(format!("there are {rows} rows but {given} weights")));
        }
        if let Some(row) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
            let weight = weights[row];
            return Err(Error::Data(format!("the weight of row {row} is {weight}, not 0 or more")));
        }
        let mut all = vec![0.0; self.matrix.rows()];
        self.members.iter().zip(weights).for_each(|(&row, &weight)| all[row as usize] = weight);
        self.weights = Some(all.into());
        self.mean_weight()?;
        Ok(self)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.members.len()
    }

    /// The number of features in a row.
    pub fn features(&self) -> usize {
        self.matrix.columns()
    }

    /// The labels of the classes, or `None` for a regression set.
    pub fn labels(&self) -> Option<&[String]> {
        self.class_labels().map(|labels| labels.names())
    }

    /// Holds out a random `fraction` of the rows. Returns the rest, then those.
    pub fn split(&self, fraction: f64, seed: u64) -> Result<(Self, Self)> {
        let held = self.held_rows(fraction)?;
        let mut rows = self.members.to_vec();
        rows.shuffle(&mut generator(seed, Draw::Split));
        let (held, kept) = rows.split_at_mut(held);
        held.sort_unstable();
        kept.sort_unstable();
        Ok((self.select(kept), self.select(held)))
    }

    pub(crate) fn held_rows(&self, fraction: f64) -> Result<usize> {
        let held = ((self.rows() as f64 * fraction).round() as usize).max(1);
        if fraction > 0.0 && held < self.rows() {
            return Ok(held);
        }
        let reason = format!("{fraction} of {} rows must leave some on each side", self.rows());
        Err(Error::setting("held-out fraction", reason))
    }

    pub(crate) fn new(matrix: Features, targets: Targets) -> Result<Self> {
        let (rows, features) = (matrix.rows(), matrix.columns());
        check_width(features)?;
        let (given, outputs, what) = match &targets {
            Targets::Classes { of_row, .. } => (of_row.len(), 1, "labels"),
            Targets::Values(values) => (values.nrows(), values.ncols(), "targets"),
        };
        for (count, what) in [(rows, "rows"), (features, "features"), (outputs, "targets")] {
            if count == 0 {
                return Err(Error::Shape(format!("the data has no {what}")));
            }
        }
        if given != rows {
            return Err(Error::Shape(format!("there are {rows} rows but {given} {what}")));
        }
        let members: Arc<[u32]> = (0..super::Shards::whole(rows)?.rows() as u32).collect();
        let statistics = Arc::new(Statistics::of_features(&matrix.0, &members));
        if !statistics.mean.iter().all(|mean| mean.is_finite()) {
            matrix.check_finite("feature")?;
        }
        if let Targets::Values(values) = &targets {
            check_finite(values.view(), "target")?;
        }
        Ok(Self {
            matrix: matrix.0,
            targets,
            weights: None,
            members,
            statistics,
            schema: Arc::default(),
        })
    }

    /// The set of these rows of the matrix.
    pub(crate) fn select(&self, members: &[u32]) -> Self {
        let statistics = Arc::new(Statistics::of_features(&self.matrix, members));
        Self { members: members.into(), statistics, ..self.clone() }
    }

    pub(crate) fn class_labels(&self) -> Option<&Arc<Labels>> {
        match &self.targets {
            Targets::Classes { labels, .. } => Some(labels),
            Targets::Values(_) => None,
        }
    }

    /// The scores that a model of this set gives each row.
    pub(crate) fn outputs(&self) -> usize {
        match &self.targets {
            Targets::Classes { labels, .. } => labels.len(),
            Targets::Values(values) => values.ncols(),
        }
    }

    /// The sum of each class's weights.
    pub(crate) fn class_totals(&self) -> Vec<f64> {
        let Targets::Classes { labels, of_row } = &self.targets else { return Vec::new() };
        let mut totals = vec![0.0; labels.len()];
        for row in self.members.iter().map(|&row| row as usize) {
            totals[of_row[row] as usize] +=
                self.weights.as_ref().map_or(1.0, |weights| f64::from(weights[row]));
        }
        totals
    }

    /// A starting model's weights mean nothing for classes or columns in another order.
    pub(crate) fn check_matches(&self, labels: Option<&Labels>, schema: &Schema) -> Result<()> {
        if let Some((start, given)) = labels.zip(self.class_labels())
            && !start.matching(given).into_iter().eq((0..start.len()).map(Some))
        {
            let (start, given) = (start.names(), given.names());
            return Err(Error::Data(format!(
                "the starting model has the classes {start:?}, the data {given:?}"
            )));
        }
        let mut pairs = schema.feature_names().zip(self.schema.feature_names());
        match pairs.find(|(start, given)| start.to_lowercase() != given.to_lowercase()) {
            Some((start, given)) => Err(Error::Data(format!(
                "the data has the column {given:?} where the starting model has {start:?}"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn identify(&self, identity: &mut Identity) {
        let rows = || self.members.iter().map(|&row| row as usize);
        identity.add("rows", self.rows()).add("features", self.features());
        identity.flag("sparse storage", matches!(self.matrix, HostMatrix::Sparse(_)));
        identity.digest("feature values", |digest| _ = digest.rows(&self.matrix, rows()));
        match &self.targets {
            Targets::Classes { labels, of_row } => {
                identity.add("classes", labels.len()).digest("labels", |digest| {
                    labels.names().iter().for_each(|name| _ = digest.list(name.as_bytes()));
                    digest.list(&Vec::from_iter(rows().map(|row| of_row[row])));
                })
            }
            Targets::Values(values) => identity.digest("targets", |digest| {
                digest.list(&Vec::from_iter(rows().flat_map(|row| values.row(row)).copied()));
            }),
        };
        if let Some(weights) = &self.weights {
            let weights = Vec::from_iter(rows().map(|row| weights[row]));
            identity.digest("row weights", |digest| _ = digest.list(&weights));
        }
    }

    pub(crate) fn mean_weight(&self) -> Result<f64> {
        let Some(weights) = &self.weights else { return Ok(1.0) };
        let total: f64 = self.members.iter().map(|&row| f64::from(weights[row as usize])).sum();
        let zero = || Error::Data(format!("the weights of all {} rows are zero", self.rows()));
        (total > 0.0).then_some(total / self.rows() as f64).ok_or_else(zero)
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dataset")
            .field("rows", &self.rows())
            .field("features", &self.features())
            .field("labels", &self.labels())
            .finish_non_exhaustive()
    }
}
