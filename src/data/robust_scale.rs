//! Robust estimates of each column's centre and spread, from a sample of the rows. Unlike a mean and a standard
//! deviation, they are not moved by a few huge values.

use rayon::prelude::*;

use crate::device::op::Entry;
use crate::device::{Csr, DenseMatrix, HostMatrix};
use crate::storage::DefaultsRevision;
use crate::{Dataset, Result};

const SAMPLED_ROWS: usize = 1 << 11;
/// The rows that clear an ordinary column of suspicion, and the most of its gaps between them that make a deviation.
const PILOT_ROWS: usize = 16;
const MAX_PILOT_GAPS: f64 = 80.0;
/// Outliers dominate a column whose standard deviation is this many times its robust spread.
pub(crate) const OUTLIER_RATIO: f64 = 100.0;

/// The robust centre and spread of a column's distinct values.
#[derive(Clone, Copy)]
pub(crate) struct RobustScale {
    /// The value at the lower end of the median gap between neighbouring values.
    pub centre: f32,
    /// The range that the values would span if every gap were the median one.
    pub spread: f64,
    /// Whether at most a tenth of the values lie a hundred spreads away. If more do, the column has several clusters.
    pub has_few_outliers: bool,
    /// Whether at most two values lie ten spreads away, which tells sentinel values from a long tail.
    pub has_isolated_outliers: bool,
}

impl RobustScale {
    fn from_sample(mut values: Vec<f32>) -> Self {
        values.sort_unstable_by(f32::total_cmp);
        values.dedup();
        let gap_and_start = |pair: &[f32]| (f64::from(pair[1]) - f64::from(pair[0]), pair[0]);
        let mut gaps: Vec<_> = values.windows(2).map(gap_and_start).collect();
        let gap_count = gaps.len();
        if gap_count == 0 {
            return Self {
                centre: values[0],
                spread: OUTLIER_RATIO.recip(),
                has_few_outliers: false,
                has_isolated_outliers: false,
            };
        }
        let (_, &mut (median_gap, centre), _) =
            gaps.select_nth_unstable_by((gap_count - 1) / 2, |(a, _), (b, _)| a.total_cmp(b));
        let spread = median_gap * gap_count as f64;
        let count_beyond = |spreads: f64| {
            let is_beyond = |&&value: &&f32| f64::from(value - centre).abs() > spreads * spread;
            values.iter().filter(is_beyond).count()
        };
        let is_above_rounding = spread >= 1e-4 * f64::from(centre.abs());
        Self {
            centre,
            spread,
            has_few_outliers: is_above_rounding
                && count_beyond(OUTLIER_RATIO) <= (gap_count / 10).max(2),
            has_isolated_outliers: is_above_rounding && count_beyond(10.0) <= 2,
        }
    }
}

/// Each column's robust scale over all ranks' rows. A column whose standard deviation is at most 1 gets `None`, which
/// skips the work for text, pixels and scaled data.
pub(crate) fn robust_scales(data: &Dataset) -> Result<Vec<Option<RobustScale>>> {
    let mut scales = vec![None; data.features()];
    scales_of_large_columns(data)?
        .into_iter()
        .for_each(|(column, scale)| scales[column] = Some(scale));
    Ok(scales)
}

fn scales_of_large_columns(data: &Dataset) -> Result<Vec<(usize, RobustScale)>> {
    scales_of(data, (0..data.features()).filter(|&column| needs_scale(data, column)).collect())
}

/// The columns that [`robust_scales`] would give a scale, in order and each with it. A dense column is left out if a few rows
/// show that outliers do not dominate it.
pub(crate) fn robust_scales_of_suspects(data: &Dataset) -> Result<Vec<(usize, RobustScale)>> {
    let HostMatrix::Dense(matrix) = &data.matrix else { return scales_of_large_columns(data) };
    if data.rows() < 4 * PILOT_ROWS || data.revision == DefaultsRevision::First {
        return scales_of_large_columns(data);
    }
    let rows = rows_at_stride(data, data.rows().div_ceil(PILOT_ROWS));
    let local = Vec::from_iter(rows.map(|row| matrix.row(row))).concat();
    let pilot = data.ranks().all_gather(&local)?;
    let pilot = Vec::from_iter(pilot.iter().flat_map(|rows| rows.chunks_exact(data.features())));
    // Most gaps between distinct values would be tiny, if the inliers' spread were.
    let is_suspect = |&column: &usize| {
        let values =
            std::array::from_fn::<_, PILOT_ROWS, _>(|at| pilot[at.min(pilot.len() - 1)][column]);
        let wide = (data.statistics.deviation[column] / MAX_PILOT_GAPS) as f32;
        let mut just_above = [0_u32; PILOT_ROWS];
        for other in values {
            let counts = just_above.iter_mut().zip(values);
            counts.for_each(|(count, value)| {
                *count += u32::from((other >= value) & (other - value <= wide))
            });
        }
        // Each value counts itself.
        just_above.iter().filter(|&&count| count > 1).count() >= PILOT_ROWS / 4
    };
    let columns = (0..data.features()).into_par_iter().with_min_len(1024);
    scales_of(
        data,
        columns.filter(|&column| needs_scale(data, column)).filter(is_suspect).collect(),
    )
}

fn scales_of(data: &Dataset, columns: Vec<usize>) -> Result<Vec<(usize, RobustScale)>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let estimates = match &data.matrix {
        HostMatrix::Dense(matrix) => dense_scales(data, matrix, &columns)?,
        HostMatrix::Sparse(matrix) => sparse_scales(data, matrix, &columns)?,
    };
    Ok(columns.into_iter().zip(estimates).collect())
}

fn needs_scale(data: &Dataset, column: usize) -> bool {
    data.statistics.deviation[column] > 1.0
}

fn sample_stride(data: &Dataset) -> usize {
    data.rows().div_ceil(SAMPLED_ROWS)
}

/// The rows of this rank's matrix that are in the sample.
fn sampled_rows(data: &Dataset) -> impl Iterator<Item = usize> {
    rows_at_stride(data, sample_stride(data))
}

fn rows_at_stride(data: &Dataset, stride: usize) -> impl Iterator<Item = usize> {
    (0..data.row_indices.len())
        .filter(move |&local| data.partition.global_index(local).is_multiple_of(stride))
        .map(|local| data.row_indices[local] as usize)
}

fn dense_scales(
    data: &Dataset,
    matrix: &DenseMatrix,
    columns: &[usize],
) -> Result<Vec<RobustScale>> {
    let values = |row| {
        let row = matrix.row(row);
        columns.iter().map(move |&column| row[column])
    };
    let mut local = Vec::new();
    sampled_rows(data).for_each(|row| local.extend(values(row)));
    let sample = data.ranks().all_gather(&local)?.concat();
    let scale = |at| {
        RobustScale::from_sample(sample[at..].iter().step_by(columns.len()).copied().collect())
    };
    Ok((0..columns.len()).into_par_iter().map(scale).collect())
}

fn sparse_scales(data: &Dataset, matrix: &Csr, columns: &[usize]) -> Result<Vec<RobustScale>> {
    let local = sampled_rows(data)
        .flat_map(|row| matrix.row(row))
        .filter(|&(column, _)| needs_scale(data, column))
        .map(|(column, value)| Entry { column: column as u32, value });
    let mut sample = data.ranks().all_gather(&Vec::from_iter(local))?.concat();
    sample.par_sort_unstable_by_key(|entry| entry.column);
    let sample_size = data.rows().div_ceil(sample_stride(data));
    let start_of = |column| sample.partition_point(|entry| (entry.column as usize) < column);
    let scale = |&column: &usize| {
        let stored = &sample[start_of(column)..start_of(column + 1)];
        let implicit_zero = (stored.len() < sample_size).then_some(0.0);
        RobustScale::from_sample(
            stored.iter().map(|entry| entry.value).chain(implicit_zero).collect(),
        )
    };
    Ok(columns.par_iter().map(scale).collect())
}
