//! What each feature is centred on, and how large it then is.
//!
//! A few outliers, such as a code for a missing value, can dominate a column's mean and deviation. Centring on that
//! mean would round the other values away, and an error that is small beside that deviation is not small beside them.
//! So the spread of a large column's inliers is estimated too.

use crate::data::{OUTLIER_RATIO, RobustScale, robust_scales_of_suspects};
use crate::{Dataset, Result};

/// A feature as the shards store it.
#[derive(Clone, Copy)]
pub(super) struct Column {
    /// What is subtracted from each value. The other fields describe what is left.
    pub shift: f32,
    pub mean: f64,
    pub mean_square: f64,
    /// The mean square or, in a column with outliers, the most that its inliers account for.
    pub inlier_mean_square: f64,
}

/// With `centred`, the columns that most rows store are shifted.
pub(super) fn describe_columns(data: &Dataset, centred: bool) -> Result<Vec<Column>> {
    let statistics = &*data.statistics;
    let column = |index: usize, scale: Option<RobustScale>| {
        let (mean, deviation) = (statistics.mean[index], statistics.deviation[index]);
        let is_dense =
            statistics.stored_rows.as_ref().is_none_or(|n| 2 * n[index] as usize > data.rows());
        let inliers = scale.filter(|scale| deviation > OUTLIER_RATIO * scale.spread);
        let shift =
            if centred && is_dense { inliers.map_or(mean as f32, |s| s.centre) } else { 0.0 };
        let mean = mean - f64::from(shift);
        let mean_square = mean * mean + deviation * deviation;
        let inlier_mean_square =
            inliers.map_or(mean_square, |s| (OUTLIER_RATIO * s.spread).powi(2));
        Column { shift, mean, mean_square, inlier_mean_square }
    };
    let mut columns = Vec::from_iter((0..data.features()).map(|index| column(index, None)));
    for (index, scale) in robust_scales_of_suspects(data)? {
        columns[index] = column(index, Some(scale));
    }
    Ok(columns)
}
