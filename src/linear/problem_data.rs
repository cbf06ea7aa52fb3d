//! A linear model's data and loss on the host, and the memory that they need.

use std::sync::Arc;

use super::Standardization;
use crate::data::{Compression, Targets, needs_offset};
use crate::device::op::{MAX_CLASSES, RowTarget, workspace};
use crate::device::{HostMatrix, padded};
use crate::loss::{LinearLoss, LinkedTarget};
use crate::ranks::RowPartition;
use crate::storage::DefaultsRevision;
use crate::{Dataset, Device, Error, Result};

/// The most weights in a linear model.
pub(super) const MAX_WEIGHTS: usize = 1 << 24;

/// What a solver stores, besides its values for each row.
#[derive(Clone, Copy)]
pub(crate) struct MemoryNeeds {
    /// The number of vectors of the length of a point.
    pub vectors: usize,
    pub hessian: bool,
}

impl MemoryNeeds {
    /// Enough for any solver that keeps no long history and no Hessian.
    pub const BASELINE: Self = Self { vectors: 16, hessian: false };
}

/// What regression targets are centred on.
pub(super) struct TargetCentre {
    pub value: f64,
    /// Whether it is so large that the model must store it apart from its `f32` bias.
    pub is_offset: bool,
}

/// A row's weight, and the label and the offset of its [`RowTarget`] before any centring.
struct Row {
    label: f32,
    weight: f64,
    value: f64,
}

/// All of a problem but its penalty.
#[derive(Clone, Debug)]
pub(crate) struct ProblemData {
    pub data: Dataset,
    pub loss: LinearLoss,
    /// What is added to each row's score, if a feature is an offset. That feature is then zero in `data`.
    pub score_offsets: Option<Arc<[f64]>>,
    pub intercept: bool,
    /// The weight of each class. It is empty if they are equal.
    pub class_weights: Vec<f64>,
    /// The number of rows, where a weight of k counts as k of them.
    pub total_weight: f64,
    /// How the data's outliers have been compressed.
    pub compression: Compression,
    /// The standardisation that has been applied to the data, if any.
    pub standardization: Option<Arc<Standardization>>,
}

impl ProblemData {
    /// The number of margins that a row has.
    pub fn classes(&self) -> usize {
        if self.loss.is_multiclass() { self.data.outputs() } else { 1 }
    }

    /// The length of a point, with its intercepts and padding.
    pub fn point_len(&self) -> usize {
        padded(self.data.features() + usize::from(self.intercept)) * self.classes()
    }

    pub fn check(&self) -> Result<()> {
        let (loss, outputs) = (self.loss.kind, self.data.outputs());
        if loss.spec().margin_kernel.is_none() {
            return Err(Error::setting(
                "loss",
                format!("{loss} is for networks, which may have no hidden layer"),
            ));
        }
        loss.check_suits(&self.data)?;
        if !loss.is_multiclass() && outputs > 1 + usize::from(loss.takes_classes()) {
            let reason = match loss.takes_classes() {
                true => {
                    format!("{loss} is for two classes, and the data has {outputs}: use softmax")
                }
                false => format!("a linear model takes one target, and the data has {outputs}"),
            };
            return Err(Error::setting("loss", reason));
        }
        if outputs > MAX_CLASSES {
            return Err(Error::Limit(format!(
                "{outputs} classes are past the limit of {MAX_CLASSES}"
            )));
        }
        match self.data.features().saturating_mul(self.classes()) {
            ..=MAX_WEIGHTS => Ok(()),
            weights => Err(Error::Limit(format!(
                "{weights} weights are past a linear model's limit of {MAX_WEIGHTS}"
            ))),
        }
    }

    /// Checks the host's memory. The 32-bit words for each weight and feature are fitted to the default solver's peak.
    pub(super) fn check_memory(&self, device: &Device, may_stream: bool) -> Result<()> {
        let (rows, classes) = (self.data.row_indices.len(), self.classes());
        let data_words = match &self.data.matrix {
            _ if may_stream => 0.0,
            HostMatrix::Dense(_) => rows as f64 * self.data.features() as f64,
            HostMatrix::Sparse(matrix) => {
                2.0 * matrix.values.len() as f64 * rows as f64 / matrix.rows() as f64
            }
        };
        let vectors = 4.0 * rows as f64 * classes as f64 + 16.0 * self.point_len() as f64;
        // A certificate on the host holds as much again as a solver's vectors.
        let host = vectors + 16.0 * self.data.features() as f64;
        let words = host + if device.shares_host_memory() { data_words + vectors } else { 0.0 };
        crate::memory::check_available(4.0 * words, || {
            format!(
                "a linear model of {rows} rows, {} features and {classes} outputs",
                self.data.features()
            )
        })
    }

    /// About the 32-bit words on the device besides the data. A Hessian is left out if it would crowd out the data.
    pub(super) fn state_words(&self, device: &Device, needs: MemoryNeeds) -> usize {
        let width = self.point_len() / self.classes();
        let has_hessian = needs.hessian
            && width <= super::MAX_HESSIAN_WIDTH
            && device.fits_budget(6 * width * width);
        let hessian = if has_hessian { 3 * width * width } else { 0 };
        let per_row = self.data.row_indices.len() * (10 + 4 * self.classes());
        per_row + needs.vectors * self.point_len() + workspace::LIST + hessian
    }

    fn row(&self, row: u32) -> Row {
        let weight = f64::from(self.data.weight(row));
        match &self.data.targets {
            Targets::Values(values) => {
                let LinkedTarget { label, value } =
                    self.loss.link_target(values[(row as usize, 0)]);
                Row { label: label as f32, weight, value: value - self.score_offset(row) }
            }
            Targets::Classes { class_ids, .. } => {
                let class = class_ids[row as usize];
                let label =
                    if self.loss.is_multiclass() { class as f32 } else { 2.0 * class as f32 - 1.0 };
                let class_weight = self.class_weights.get(class as usize).unwrap_or(&1.0);
                Row { label, weight: weight * class_weight, value: 0.0 }
            }
        }
    }

    /// The weight of a row of the matrix, with its class's.
    pub fn row_weight(&self, row: u32) -> f64 {
        self.row(row).weight
    }

    /// A row's weight times its loss, at these `scores` of a model. They include any offset.
    pub fn weighted_loss(&self, row: u32, scores: &[f64]) -> f64 {
        let Row { label, weight, value } = self.row(row);
        weight
            * match scores {
                [score] => {
                    self.loss
                        .row_gap(&[score - value - self.score_offset(row)], label.into(), &[0.0])
                        .loss
                }
                _ => self.loss.row_gap(scores, label.into(), &vec![0.0; scores.len()]).loss,
            }
    }

    fn score_offset(&self, row: u32) -> f64 {
        self.score_offsets.as_ref().map_or(0.0, |offsets| offsets[row as usize])
    }

    /// Under a log link, the intercept at which the predictions add up to the targets.
    fn log_mean_rate(&self, rows: &[u32], partition: &RowPartition) -> Result<f64> {
        let Targets::Values(values) = &self.data.targets else { unreachable!("a regression set") };
        let local = rows.iter().fold([0.0; 2], |[targets, exposures], &row| {
            let weight = f64::from(self.data.weight(row));
            [
                targets + weight * values[(row as usize, 0)],
                exposures + weight * self.score_offset(row).exp(),
            ]
        });
        let [targets, exposures] = partition.ranks.sum_array(local)?;
        if targets == 0.0 {
            let reason =
                format!("every target is 0, so the {} loss has no minimum", self.loss.kind);
            return Err(Error::Data(reason));
        }
        Ok((targets / exposures).ln())
    }

    /// The data without its rows of no weight, whose values must change nothing.
    pub fn without_zero_weight_rows(&self) -> Result<Dataset> {
        self.data.weighted_rows(|row| self.row(row).weight > 0.0)
    }

    /// The targets of this rank's `rows`, with weights scaled to a mean of 1, and what they are centred on.
    pub(super) fn targets(
        &self,
        rows: &[u32],
        partition: &RowPartition,
    ) -> Result<(Vec<RowTarget>, TargetCentre)> {
        let log_mean_rate =
            self.loss.has_log_link().then(|| self.log_mean_rate(rows, partition)).transpose()?;
        let rows = || rows.iter().map(|&row| self.row(row));
        let local = rows().fold([0.0; 2], |[weights, values], row| {
            [weights + row.weight, values + row.weight * row.value]
        });
        let [total_weight, sum] = partition.ranks.sum_array(local)?;
        let mut centre = TargetCentre { value: 0.0, is_offset: false };
        if let Some(rate) = log_mean_rate.filter(|_| self.intercept) {
            centre.value = rate;
        } else if self.intercept && !self.loss.takes_classes() {
            let mean = sum / total_weight;
            let local = rows().fold([0.0; 2], |[sum, squares], Row { weight, value, .. }| {
                [sum + weight * (value - mean), squares + weight * (value - mean).powi(2)]
            });
            let [error, mean_square] =
                partition.ranks.sum_array(local)?.map(|sum| sum / total_weight);
            centre.is_offset = needs_offset(mean, (mean_square - error * error).max(0.0).sqrt());
            // A long sum of large targets may be off by more than they vary.
            let corrects = centre.is_offset && self.data.revision != DefaultsRevision::First;
            centre.value = mean + if corrects { error } else { 0.0 };
        }
        let weight_scale = partition.total_rows as f64 / total_weight;
        let target = |Row { label, weight, value }| RowTarget {
            label,
            weight: (weight * weight_scale) as f32,
            offset: (value - centre.value) as f32,
            squared_norm: 0.0,
        };
        Ok((rows().map(target).collect(), centre))
    }
}
