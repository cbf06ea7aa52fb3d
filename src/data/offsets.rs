//! Offsets: what is subtracted, in `f64`, from columns that lie far from zero.
//!
//! An `f32` has seven digits, so rounding a timestamp erases the differences between rows. Rounding the
//! timestamp less an offset does not. A column that needs no offset has none, and is rounded as it is.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The number of rows that are sampled to choose a column's offset.
pub(super) const SAMPLED_ROWS: usize = 256;
/// From this magnitude on, an `f32` cannot hold every integer.
const LARGE_MAGNITUDE: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

#[inline]
pub(super) fn is_large(value: f64) -> bool {
    value.abs() >= LARGE_MAGNITUDE
}

/// Whether any value [is large](is_large). Magnitudes are ordered as their bits are, so subtracting a large one from
/// the threshold sets the top bit. Unlike a comparison, that is vectorised.
#[inline]
#[cfg(feature = "files")]
pub(super) fn any_is_large(values: &[f64]) -> bool {
    let difference =
        |value: &f64| (LARGE_MAGNITUDE.to_bits() - 1).wrapping_sub(value.abs().to_bits());
    values.iter().fold(0, |all, value| all | difference(value)) >> 63 == 1
}

/// The spread below which values about `centre` need an offset. Above it, the rounding error is less than 1e-4 of the
/// spread. Large values, such as a year of timestamps, get an offset wherever it saves a digit, since a model may
/// depend on the difference of two such columns.
fn spread_threshold(centre: f64) -> f64 {
    centre.abs() / if is_large(centre) { 8.0 } else { 1024.0 }
}

/// The columns that have an offset, each with that offset, sorted by column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Offsets(Vec<(usize, f64)>);

impl Offsets {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.0.iter().copied()
    }

    pub fn get(&self, column: usize) -> Option<f64> {
        self.0.binary_search_by_key(&column, |&(column, _)| column).ok().map(|at| self.0[at].1)
    }

    /// The column's offset, or 0.
    pub fn get_or_zero(&self, column: usize) -> f64 {
        self.get(column).unwrap_or(0.0)
    }

    /// `self − other`, in the columns where they differ.
    pub fn minus(&self, other: &Self) -> Self {
        let only_other = other.iter().filter(|&(column, _)| self.get(column).is_none());
        let columns = self.iter().chain(only_other).map(|(column, _)| column);
        let differences =
            columns.map(|column| (column, self.get_or_zero(column) - other.get_or_zero(column)));
        differences.filter(|&(_, difference)| difference != 0.0).collect()
    }

    /// Whether these offsets, as read from a file, are valid for a matrix with this many columns.
    pub fn is_consistent(&self, columns: usize) -> bool {
        self.0.is_sorted_by(|(a, _), (b, _)| a < b)
            && self.iter().all(|(column, _)| column < columns)
    }
}

impl FromIterator<(usize, f64)> for Offsets {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_unstable_by_key(|&(column, _)| column);
        Self(entries)
    }
}

/// Whether values with this mean and standard deviation need an offset. A constant needs one only if rounding would
/// change it by more than a quarter.
pub(crate) fn needs_offset(mean: f64, deviation: f64) -> bool {
    deviation < spread_threshold(mean)
        && (deviation > 0.0 || (f64::from(mean as f32) - mean).abs() > 0.25)
}

/// Whether a column that spans `range` at about `magnitude` is a constant but for the errors of `f32` arithmetic, such
/// as a sum of proportions that should be 1.
pub(super) fn is_rounding_error(range: f64, magnitude: f64) -> bool {
    is_negligible(range, 4.0 * f64::from(f32::EPSILON) * magnitude.abs())
}

/// Whether `range` can be put down to rounding `error`. A range of a thousandth or more is taken to be real, however
/// large the values are.
fn is_negligible(range: f64, error: f64) -> bool {
    range <= error && range < 1e-3
}

/// Whether `position` is in a stratified sample, which takes position 0 and one of every `stride` consecutive
/// positions. The choice is hashed, so that the sample does not fall into step with periodic data.
pub(super) fn is_sampled(position: usize, stride: usize) -> bool {
    let stratum = (position / stride) as u64;
    (position % stride) as u64 == xxh3_64_with_seed(&[], stratum) % stride as u64 || position == 0
}

/// The sorted distinct values in a sample of a column. Unlike a mean and a deviation, their quantiles are not moved by
/// a sentinel for missing values, however often it occurs.
pub(super) struct DistinctValues(Vec<f64>);

impl DistinctValues {
    /// There must be at least one value.
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        Self(values)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    /// The fraction of the values that lie within `radius` of the median.
    fn fraction_within(&self, radius: f64) -> f64 {
        let near = self.0.iter().filter(|&value| (value - self.median()).abs() <= radius);
        near.count() as f64 / self.0.len() as f64
    }

    /// Whether the whole column may turn out to need an offset.
    pub fn may_need_offset(&self) -> bool {
        self.fraction_within(2.0 * spread_threshold(self.median())) > 0.5
    }

    /// Whether the values are all one but for the errors of arithmetic. Values that an `f32` cannot tell apart cannot
    /// have come from arithmetic in `f32`.
    fn is_constant(&self) -> bool {
        let range = self.0[self.0.len() - 1] - self.0[0];
        let magnitude = self.median().abs();
        let are_distinct_as_f32 = self.0.windows(2).all(|pair| pair[0] as f32 != pair[1] as f32);
        is_negligible(range, 256.0 * f64::EPSILON * magnitude)
            || are_distinct_as_f32 && is_rounding_error(range, magnitude)
    }

    /// The column's offset, if it needs one. It is one of the values, so whole numbers stay whole.
    pub fn offset(&self) -> Option<f64> {
        let median = self.median();
        let is_narrow = self.fraction_within(spread_threshold(median)) >= 0.75;
        (is_narrow && !self.is_constant() && median.abs() < f32::MAX.into()).then_some(median)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offset(values: &[f64]) -> Option<f64> {
        DistinctValues::new(values.iter().copied()).offset()
    }

    #[test]
    fn only_a_column_far_from_zero_has_an_offset() {
        assert_eq!(offset(&[1e15, 1e15 + 1.0, 1e15 + 2.0]), Some(1e15 + 1.0));
        assert_eq!(offset(&[0.0, 0.0, 0.0, -1e9, -1e9 - 1.0, -1e9 - 2.0]), Some(-1e9));
        assert_eq!(offset(&[1990.0, 2000.0, 2010.0, 2020.0]), None);
        assert_eq!(offset(&[1.70e9, 1.71e9, 1.72e9]), Some(1.71e9));
    }

    #[test]
    fn a_constant_with_the_errors_of_arithmetic_has_none() {
        let steps = |first: f64, step: f64, count: u8| {
            offset(&Vec::from_iter((0..count).map(|k| first + step * f64::from(k))))
        };
        assert_eq!(offset(&[0.3, 0.1 + 0.2]), None);
        assert_eq!(offset(&[0.999_999_94, 1.0, 1.000_000_1]), None);
        assert_eq!(offset(&[1e12 + 0.5; 3]), None);
        assert_eq!(steps(1.0, f64::EPSILON, 40), None);
        assert!(steps(1e9, 1e-4, 9).is_some() && steps(48.8566, 1e-6, 9).is_some());
    }
}
