//! Changing the values of a few features: taking one out as an offset, and imputing afresh.

use std::sync::Arc;

use super::{ColumnStatistics, Dataset};
use crate::Result;

impl Dataset {
    /// Each matrix row's value of a feature, which becomes zero.
    pub(crate) fn take_feature(&mut self, feature: usize) -> Result<Vec<f64>> {
        let values = (0..self.matrix.rows()).map(|row| self.raw_value(row, feature)).collect();
        self.offsets = self.offsets.iter().filter(|&(column, _)| column != feature).collect();
        self.rewrite(&[feature], |_, _, _| 0.0).map(|()| values)
    }

    /// The set with each missing value replaced by the mean of its column over this set's rows alone. A column of which
    /// these rows have no value is left as it is.
    pub(crate) fn imputed_afresh(mut self) -> Result<Self> {
        let features = Vec::from_iter(self.schema.imputed_features());
        if features.is_empty() {
            return Ok(self);
        }
        let matrix = self.matrix.clone();
        let is_missing = |row: usize, feature: usize| matrix.get(row, feature + 1) != 0.0;
        let mean = |&feature: &usize| {
            let rows = self.row_indices.iter().map(|&row| row as usize);
            let present = rows.filter(|&row| !is_missing(row, feature));
            let (sum, count) = present.fold((0.0, 0.0), |(sum, count), row| {
                (sum + self.raw_value(row, feature), count + 1.0)
            });
            (count > 0.0).then(|| sum / count)
        };
        let means = Vec::from_iter(features.iter().map(mean));
        let impute = |at: usize, row: usize, value: f64| {
            means[at].filter(|_| is_missing(row, features[at])).unwrap_or(value)
        };
        self.rewrite(&features, impute).map(|()| self)
    }

    fn raw_value(&self, row: usize, feature: usize) -> f64 {
        let exact = self.exact_columns.value(row, feature);
        exact.unwrap_or_else(|| self.matrix.get(row, feature).into())
    }

    /// Copies the matrix with new values for the sorted `features`, as [`ExactColumns::map_columns`](super::ExactColumns)
    /// takes them.
    fn rewrite(
        &mut self,
        features: &[usize],
        value: impl Fn(usize, usize, f64) -> f64,
    ) -> Result<()> {
        self.matrix =
            self.exact_columns.map_columns(self.matrix.clone(), &self.offsets, features, value)?;
        let statistics = ColumnStatistics::from_matrix(&self.matrix, &self.row_indices)?;
        self.statistics = Arc::new(statistics.pooled(&self.partition)?);
        Ok(())
    }
}
