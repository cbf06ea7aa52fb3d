//! Rows of features with their targets, in host memory.

use std::fmt::{Display, Write};
use std::sync::Arc;

use ndarray::{ArcArray2, Axis, CowArray, Dimension};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::features::into_matrix;
use super::offsets::{DistinctValues, SAMPLED_ROWS, is_sampled};
use super::{
    Column, ColumnStatistics, ExactColumns, Features, LabelEncoder, Labels, Offsets, Schema,
    SeedPurpose, Shards, check_finite, check_width, fold_case, seeded_rng,
};
use crate::device::HostMatrix;
use crate::ranks::RowPartition;
use crate::storage::DefaultsRevision;
use crate::{Error, Ranks, Result};

/// Rows of features, each with a class or with values to predict.
///
/// The features may be dense or sparse: see [`Features`]. Clones and splits share the data.
#[derive(Clone)]
pub struct Dataset {
    /// The features, with each column's offset subtracted.
    pub(crate) matrix: HostMatrix,
    pub(crate) offsets: Offsets,
    /// The `f64` values of the columns that may need an offset.
    pub(crate) exact_columns: ExactColumns,
    pub(crate) targets: Targets,
    /// A weight for each row of the matrix.
    pub(crate) weights: Option<Arc<[f32]>>,
    /// The rows of the matrix that are in this set. A split shares the matrix and lists other rows.
    pub(crate) row_indices: Arc<[u32]>,
    /// The position of each of this rank's rows among all ranks' rows.
    pub(crate) partition: RowPartition,
    /// The features' unweighted statistics, over all ranks' rows.
    pub(crate) statistics: Arc<ColumnStatistics>,
    pub(crate) schema: Arc<Schema>,
    /// The checkpoint revision whose preprocessing this set follows.
    pub(crate) revision: DefaultsRevision,
}

/// A class, or a row of values, for each row of a data set's matrix.
#[derive(Clone)]
pub(crate) enum Targets {
    Classes { labels: Arc<Labels>, class_ids: Arc<[u32]> },
    Values(ArcArray2<f64>),
}

impl From<LabelEncoder> for Targets {
    fn from(labeler: LabelEncoder) -> Self {
        let (labels, class_ids) = labeler.finish();
        Self::Classes { labels: Arc::new(labels), class_ids: class_ids.into() }
    }
}

impl Dataset {
    /// A classification set. Labels may be numbers or text; the classes are in their sorted order.
    /// Labels that print differently, such as `"01"` and `"1"`, are different classes.
    pub fn classes(
        features: impl Into<Features>,
        labels: impl IntoIterator<Item: Display>,
    ) -> Result<Self> {
        let mut labeler = LabelEncoder::default();
        let mut text = String::new();
        for (row, label) in labels.into_iter().enumerate() {
            text.clear();
            if write!(text, "{label}").is_err() || ["NaN", "inf", "-inf"].contains(&text.as_str()) {
                return Err(Error::Data(format!("the label of row {row} is {text}")));
            }
            labeler.push_text(if text == "-0" { "0" } else { &text });
        }
        Self::new(features.into(), labeler.into())
    }

    /// A regression set. `targets` has a value for each row, or a row of values.
    pub fn values<'a, D: Dimension>(
        features: impl Into<Features>,
        targets: impl Into<CowArray<'a, f32, D>>,
    ) -> Result<Self> {
        Self::values_f64(features, targets.into().mapv(f64::from))
    }

    /// [`values`](Self::values) with `f64` targets, which keep their differences however far from zero they lie.
    pub fn values_f64<'a, D: Dimension>(
        features: impl Into<Features>,
        targets: impl Into<CowArray<'a, f64, D>>,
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

    /// Gives each row a weight in the training loss. A weight of k counts as k copies of the row.
    pub fn weighted(mut self, weights: &[f32]) -> Result<Self> {
        if weights.len() != self.row_indices.len() {
            let rows = self.row_indices.len();
            let given = weights.len();
            return Err(Error::Shape(format!("there are {rows} rows but {given} weights")));
        }
        if let Some(row) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
            let weight = weights[row];
            return Err(Error::Data(format!("the weight of row {row} is {weight}, not 0 or more")));
        }
        let mut by_matrix_row = vec![0.0; self.matrix.rows()];
        self.row_indices
            .iter()
            .zip(weights)
            .for_each(|(&row, &weight)| by_matrix_row[row as usize] = weight);
        self.weights = Some(by_matrix_row.into());
        self.mean_weight()?;
        Ok(self)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.partition.total_rows
    }

    /// The number of features in a row.
    pub fn features(&self) -> usize {
        self.matrix.columns()
    }

    /// The labels of the classes, or `None` for a regression set.
    pub fn labels(&self) -> Option<&[String]> {
        self.class_labels().map(|labels| labels.names())
    }

    /// How each column of the source table was used. It is empty for data that was not read from a table.
    pub fn columns(&self) -> Vec<Column> {
        self.schema.describe()
    }

    /// Holds out a random `fraction` of the rows. Returns the training rows, then the held-out rows.
    pub fn split(&self, fraction: f64, seed: u64) -> Result<(Self, Self)> {
        let held_out_rows = self.held_out_rows(fraction)?;
        let mut positions = Vec::from_iter(0..self.rows() as u32);
        positions.shuffle(&mut seeded_rng(seed, SeedPurpose::Split));
        let (held_out, training) = positions.split_at_mut(held_out_rows);
        held_out.sort_unstable();
        training.sort_unstable();
        Ok((
            self.subset(training.into(), "training rows")?,
            self.subset(held_out.into(), "held-out rows")?,
        ))
    }

    /// The set of the rows at these sorted positions among all ranks' rows. Errors call them `description`.
    fn subset(&self, positions: Vec<u32>, description: &str) -> Result<Self> {
        let (rows, partition) = self.local_rows(positions);
        let local = if rows.is_empty() { self.clone() } else { self.select_rows(&rows)? };
        local.with_pooled_statistics(partition, description)
    }

    /// The set of the matrix rows that `has_weight` accepts.
    pub(crate) fn weighted_rows(&self, has_weight: impl Fn(u32) -> bool) -> Result<Self> {
        let dropped = self.row_indices.iter().enumerate().filter(|(_, row)| !has_weight(**row));
        let dropped =
            Vec::from_iter(dropped.map(|(local, _)| self.partition.global_index(local) as u32));
        let mut dropped = self.ranks().all_gather(&dropped)?.concat();
        if dropped.is_empty() {
            return Ok(self.clone());
        }
        dropped.sort_unstable();
        let positions = (0..self.rows() as u32).filter(|at| dropped.binary_search(at).is_err());
        self.subset(positions.collect(), "rows whose weight is not zero")
    }

    /// Shuffles all ranks' rows, if given a generator. Returns this rank's matrix rows in the resulting order, and
    /// their positions in it.
    pub(crate) fn shuffled_local_rows(
        &self,
        rng: Option<Xoshiro256PlusPlus>,
    ) -> (Vec<u32>, RowPartition) {
        let Some(mut rng) = rng else { return (self.row_indices.to_vec(), self.partition.clone()) };
        let mut positions = Vec::from_iter(0..self.rows() as u32);
        positions.shuffle(&mut rng);
        self.local_rows(positions)
    }

    /// Takes a list of positions among all ranks' rows. Returns the matrix rows of those that this rank holds, and where
    /// they stand in the list.
    fn local_rows(&self, mut list: Vec<u32>) -> (Vec<u32>, RowPartition) {
        let partition = self.partition.select_local(0..self.rows(), &mut list);
        list.iter_mut().for_each(|local| *local = self.row_indices[*local as usize]);
        (list, partition)
    }

    pub(crate) fn ranks(&self) -> &Ranks {
        &self.partition.ranks
    }

    /// The number of rows that [`split`](Self::split) holds out.
    pub(crate) fn held_out_rows(&self, fraction: f64) -> Result<usize> {
        let held_out = ((self.rows() as f64 * fraction).round() as usize).max(1);
        if fraction > 0.0 && held_out < self.rows() {
            return Ok(held_out);
        }
        let reason = format!("{fraction} of {} rows must leave some on each side", self.rows());
        Err(Error::setting("held-out fraction", reason))
    }

    pub(crate) fn new(features: Features, mut targets: Targets) -> Result<Self> {
        check_shapes(&features, &targets)?;
        let rows = Shards::single(features.rows())?.rows();
        let Features { matrix, mut exact_columns } = features;
        let row_indices: Arc<[u32]> = (0..rows as u32).collect();
        let partition = RowPartition::single_rank(rows);
        let offsets = exact_columns.choose_offsets(&matrix, &row_indices, &partition)?;
        let matrix = exact_columns.recentre(matrix, Offsets::NONE, &offsets)?;
        let statistics = Arc::new(ColumnStatistics::from_matrix(&matrix, &row_indices)?);
        if !statistics.mean.iter().all(|mean| mean.is_finite()) {
            Features::from(matrix.clone()).check_finite("feature")?;
        }
        if let Targets::Values(values) = &mut targets {
            check_finite(values.view(), "target")?;
            round_targets_without_offset(values);
        }
        Ok(Self {
            matrix,
            offsets,
            exact_columns,
            targets,
            weights: None,
            row_indices,
            partition,
            statistics,
            schema: Arc::default(),
            revision: DefaultsRevision::CURRENT,
        })
    }

    /// The set of these rows of the matrix, as a set of this rank alone.
    pub(crate) fn select_rows(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self {
            statistics: Arc::new(ColumnStatistics::from_matrix(&self.matrix, rows)?),
            row_indices: rows.into(),
            partition: RowPartition::single_rank(rows.len()),
            ..self.clone()
        })
    }

    /// Drops the classes that are not `kept`, and their rows.
    pub(crate) fn retain_classes(&self, kept: &[bool]) -> Result<Self> {
        let Targets::Classes { labels, class_ids } = &self.targets else {
            return Ok(self.clone());
        };
        let is_kept = |row: u32| kept[class_ids[row as usize] as usize];
        let data = self.weighted_rows(is_kept)?;
        let (labels, new_ids) = labels.retain(kept);
        let class_ids = class_ids.iter().map(|&class| new_ids[class as usize]).collect();
        Ok(Self { targets: Targets::Classes { labels: Arc::new(labels), class_ids }, ..data })
    }

    pub(crate) fn weight(&self, row: u32) -> f32 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row as usize])
    }

    pub(crate) fn class_labels(&self) -> Option<&Arc<Labels>> {
        match &self.targets {
            Targets::Classes { labels, .. } => Some(labels),
            Targets::Values(_) => None,
        }
    }

    /// The number of scores that a model of this set gives each row.
    pub(crate) fn outputs(&self) -> usize {
        match &self.targets {
            Targets::Classes { labels, .. } => labels.len(),
            Targets::Values(values) => values.ncols(),
        }
    }

    /// Each class's total weight if `weighted`, or else its number of rows, over all ranks.
    pub(crate) fn class_totals(&self, weighted: bool) -> Result<Vec<f64>> {
        let Targets::Classes { labels, class_ids } = &self.targets else {
            return Ok(Vec::new());
        };
        let mut totals = vec![0.0; labels.len()];
        let weights = self.weights.as_ref().filter(|_| weighted);
        for row in self.row_indices.iter().map(|&row| row as usize) {
            totals[class_ids[row] as usize] +=
                weights.map_or(1.0, |weights| f64::from(weights[row]));
        }
        self.ranks().sum_f64(&mut totals).map(|()| totals)
    }

    /// Fails unless a starting model has this set's classes and columns in the same order. Its weights would mean
    /// nothing otherwise.
    pub(crate) fn check_matches_start(
        &self,
        labels: Option<&Labels>,
        schema: &Schema,
    ) -> Result<()> {
        if let Some((start, given)) = labels.zip(self.class_labels())
            && !start.match_classes(given).into_iter().eq((0..start.len()).map(Some))
        {
            let start = start.names();
            let given = given.names();
            return Err(Error::Data(format!(
                "the starting model has the classes {start:?}, the data {given:?}"
            )));
        }
        let mut pairs = schema.feature_headers().zip(self.schema.feature_headers());
        match pairs.find(|(start, given)| fold_case(start) != fold_case(given)) {
            Some((start, given)) => Err(Error::Data(format!(
                "the data has the column {given:?} where the starting model has {start:?}"
            ))),
            None => Ok(()),
        }
    }

    /// Fails unless every target could be the probability of a label.
    pub(crate) fn check_multi_label(&self) -> Result<()> {
        let Targets::Values(values) = &self.targets else { return Ok(()) };
        let stray = self.row_indices.iter().find_map(|&row| {
            let mut targets = values.row(row as usize).into_iter().enumerate();
            targets
                .find(|(_, value)| !(0.0..=1.0).contains(*value))
                .map(|(column, value)| (row, column, value))
        });
        self.ranks().agree(stray.map_or(Ok(()), |(row, column, value)| {
            let (row, column) = (row + 1, column + 1);
            Err(Error::Data(format!(
                "multi-label targets lie in 0 to 1, and target {column} of row {row} is {value}"
            )))
        }))
    }

    /// Fails with the first row whose target value `check` refuses.
    pub(crate) fn check_targets(&self, check: impl Fn(f64) -> Result<(), String>) -> Result<()> {
        let Targets::Values(values) = &self.targets else { return Ok(()) };
        self.ranks().agree(self.row_indices.iter().try_for_each(|&row| {
            let checked = values.row(row as usize).iter().copied().try_for_each(&check);
            checked.map_err(|reason| Error::Data(format!("row {row} (counting from 0): {reason}")))
        }))
    }

    /// A name for each feature, as [`Model::feature_names`](crate::Model::feature_names) gives them.
    pub fn feature_names(&self) -> Vec<String> {
        self.schema.encoded_feature_names(self.features())
    }

    /// The mean weight of all ranks' rows. Fails if it is zero.
    pub(crate) fn mean_weight(&self) -> Result<f64> {
        let Some(weights) = &self.weights else { return Ok(1.0) };
        let local = self.row_indices.iter().map(|&row| f64::from(weights[row as usize]));
        let total = self.ranks().sum_scalar(local.sum())?;
        let zero = || Error::Data(format!("the weights of all {} rows are zero", self.rows()));
        (total > 0.0).then_some(total / self.rows() as f64).ok_or_else(zero)
    }
}

fn check_shapes(features: &Features, targets: &Targets) -> Result<()> {
    let rows = features.rows();
    check_width(features.columns())?;
    let (target_rows, noun) = match targets {
        Targets::Classes { class_ids, .. } => (class_ids.len(), "labels"),
        Targets::Values(values) => (values.nrows(), "targets"),
    };
    let outputs = if let Targets::Values(values) = targets { values.ncols() } else { 1 };
    let counts = [(rows, "rows"), (features.columns(), "features"), (outputs, "targets")];
    if let Some((_, what)) = counts.iter().find(|&&(count, _)| count == 0) {
        return Err(Error::Shape(format!("the data has no {what}")));
    }
    if target_rows != rows {
        return Err(Error::Shape(format!("there are {rows} rows but {target_rows} {noun}")));
    }
    Ok(())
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

/// Rounds to `f32` the targets that need no offset, as is done to features, so that it makes no difference whether
/// they were given as `f32` or `f64`.
fn round_targets_without_offset(targets: &mut ArcArray2<f64>) {
    let stride = targets.nrows().div_ceil(SAMPLED_ROWS);
    for mut column in targets.axis_iter_mut(Axis(1)) {
        let sample =
            (0..column.len()).filter(|&row| is_sampled(row, stride)).map(|row| column[row]);
        if !DistinctValues::new(sample).may_need_offset() {
            column.mapv_inplace(|value| (value as f32).into());
        }
    }
}
