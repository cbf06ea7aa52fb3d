//! Logarithmic compression of the few huge values in a column, such as 99999999 for a missing one.
//!
//! Standardising such a column would hide its other values from a network. Under the softmax and the hinge, its weights
//! would have to agree to more digits than an `f32` has. Compression keeps the values in order, and leaves the usual
//! ones as they are. It is part of the model, and its serialised form is part of the model file's format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    ColumnStatistics, Dataset, ExactColumns, OUTLIER_RATIO, Offsets, Targets, robust_scales,
};
use crate::Result;
use crate::device::HostMatrix;
use crate::storage::DefaultsRevision;

/// A column whose correlation with a regression's target is above this is not compressed, since its huge values
/// predict the target.
const PREDICTIVE_CORRELATION: f64 = 0.9;

/// When a column is compressed for one kind of model, and how much of it is left unchanged.
#[derive(Clone, Copy)]
pub(crate) struct CompressionThresholds {
    /// The largest standard deviation, in robust spreads, that isolated outliers may give an uncompressed column.
    max_deviation: f64,
    /// Values within this many robust spreads of a compressed column's centre are unchanged.
    radius_in_spreads: f64,
    /// Values within this distance of the centre are unchanged, however small the spread is.
    min_radius: f64,
}

impl CompressionThresholds {
    pub const NETWORK: Self = Self { max_deviation: 5.0, radius_in_spreads: 2.0, min_radius: 0.0 };
    /// The radius is large enough that the weights are nearly those for the values as given, and small enough that the
    /// rounding of a compressed row's margins does not stop the certificate.
    pub const LINEAR: Self = Self {
        max_deviation: OUTLIER_RATIO,
        radius_in_spreads: OUTLIER_RATIO,
        min_radius: OUTLIER_RATIO,
    };
}

/// The compression of one feature. Values from `low` to `high` are unchanged. A value at a distance d outside them
/// moves to the distance `scale`·ln(1 + d/`scale`).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct FeatureLimits {
    feature: usize,
    low: f64,
    high: f64,
    scale: f64,
}

impl FeatureLimits {
    fn compress(&self, value: f64) -> f64 {
        let nearest = value.clamp(self.low, self.high);
        let excess = value - nearest;
        nearest + (self.scale * (excess.abs() / self.scale).ln_1p()).copysign(excess)
    }
}

/// The compressed features, sorted by index. Ordinary data has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Compression(Vec<FeatureLimits>);

impl Compression {
    /// Chooses to compress the features whose standard deviation is dominated by a few huge values.
    pub fn choose(data: &Dataset, thresholds: CompressionThresholds) -> Result<Self> {
        let deviations = &data.statistics.deviation;
        let are_all_small =
            deviations.iter().all(|&deviation| deviation < thresholds.max_deviation);
        if data.revision == DefaultsRevision::First || are_all_small {
            return Ok(Self::default());
        }
        let mut compressed = Vec::new();
        for (feature, robust) in robust_scales(data)?.into_iter().enumerate() {
            let Some(robust) = robust else { continue };
            let deviation = deviations[feature] / robust.spread.max(1.0);
            let is_dominated = robust.has_few_outliers && deviation > OUTLIER_RATIO
                || robust.has_isolated_outliers && deviation > thresholds.max_deviation;
            if !is_dominated || predicts_target(data, feature)? {
                continue;
            }
            let centre = f64::from(robust.centre) + data.offsets.get_or_zero(feature);
            let radius = (thresholds.radius_in_spreads * robust.spread).max(thresholds.min_radius);
            compressed.push(FeatureLimits {
                feature,
                low: centre - radius,
                high: centre + radius,
                scale: radius / 16.0,
            });
        }
        Ok(Self(compressed))
    }

    /// The names of the compressed features, if there are any.
    pub fn describe(&self, data: &Dataset) -> Option<String> {
        (!self.is_empty()).then(|| {
            let names = data.schema.encoded_feature_names(data.features());
            Vec::from_iter(self.0.iter().map(|limits| &names[limits.feature][..])).join(", ")
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this, as read from a file, is valid for a model with this many features.
    pub fn is_consistent(&self, features: usize) -> bool {
        self.0.is_sorted_by(|a, b| a.feature < b.feature)
            && self.0.iter().all(|limits| {
                limits.feature < features && limits.low <= limits.high && limits.scale > 0.0
            })
    }

    /// Compresses a matrix that has these `offsets`, and its `exact` columns with it.
    pub fn apply(
        &self,
        matrix: HostMatrix,
        exact: &mut ExactColumns,
        offsets: &Offsets,
    ) -> Result<HostMatrix> {
        let features = Vec::from_iter(self.0.iter().map(|limits| limits.feature));
        exact.map_columns(matrix, offsets, &features, |at, _, value| self.0[at].compress(value))
    }

    /// Warns of each compressed column, on the first rank only.
    pub fn log_warnings(&self, data: &Dataset) {
        if self.is_empty() || !data.ranks().is_root() {
            return;
        }
        let names = data.schema.encoded_feature_names(data.features());
        for FeatureLimits { feature, low, high, .. } in &self.0 {
            log::warn!(
                "{:?} has a few huge values, so the model compresses any outside {} to {}. If they \
                 stand for missing values, leave their cells empty",
                names[*feature],
                *low as f32,
                *high as f32
            );
        }
    }
}

impl Dataset {
    /// The set with its features compressed. Its statistics are those of the result.
    pub(crate) fn compressed(&self, compression: &Compression) -> Result<Self> {
        let mut data = self.clone();
        if !compression.is_empty() {
            data.matrix = compression.apply(data.matrix, &mut data.exact_columns, &data.offsets)?;
            data.statistics = Arc::new(
                ColumnStatistics::from_matrix(&data.matrix, &data.row_indices)?
                    .pooled(&data.partition)?,
            );
        }
        Ok(data)
    }
}

fn predicts_target(data: &Dataset, feature: usize) -> Result<bool> {
    let Targets::Values(values) = &data.targets else { return Ok(false) };
    let targets =
        ColumnStatistics::from_dense(values.view(), &data.row_indices).pooled(&data.partition)?;
    let mut covariances = vec![0.0; values.ncols()];
    for row in data.row_indices.iter().map(|&row| row as usize) {
        let centred = f64::from(data.matrix.get(row, feature)) - data.statistics.mean[feature];
        for (output, sum) in covariances.iter_mut().enumerate() {
            *sum += centred * (values[(row, output)] - targets.mean[output]) / data.rows() as f64;
        }
    }
    data.ranks().sum_f64(&mut covariances)?;
    let threshold = PREDICTIVE_CORRELATION * data.statistics.deviation[feature];
    Ok(covariances
        .iter()
        .zip(&targets.deviation)
        .any(|(covariance, deviation)| covariance.abs() > threshold * deviation))
}
