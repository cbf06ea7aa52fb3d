//! Finding the columns that may need an offset while a matrix is read, before their `f64` values are rounded.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::exact_columns::{Entry, ExactColumn};
#[cfg(feature = "files")]
use super::offsets::any_is_large;
use super::offsets::{DistinctValues, is_large, is_sampled};
use super::{ExactColumns, Offsets};
#[cfg(feature = "files")]
use crate::device::Csr;
use crate::device::HostMatrix;

/// A column's spread is tested once it has this many entries, and again whenever their number doubles.
const MIN_ENTRIES_TO_TEST: usize = 8;
/// A column is tested for being mostly zero after this many rows, and again whenever their number doubles.
const MIN_ROWS_TO_TEST: usize = 16;
/// In sparse data, every column that is stored in this many leading rows starts as a candidate.
const SPARSE_LEADING_ROWS: usize = 4;
/// The most values that a test of a column's spread samples.
const MAX_TESTED_VALUES: usize = 1024;

/// A column that may need an offset, with its values so far.
struct Candidate {
    column: ExactColumn,
    /// The rows before this one were not recorded, and must be copied from the matrix at the end.
    first_recorded_row: usize,
    /// Tests ignore the rows before this one.
    first_tested_row: usize,
    /// The number of the column's entries that lie in the ignored rows.
    first_tested_entry: usize,
}

impl Candidate {
    fn new(index: usize) -> Self {
        Self::starting_at(index, 0)
    }

    fn starting_at(index: usize, row: usize) -> Self {
        Self {
            column: ExactColumn::new(index),
            first_recorded_row: row,
            first_tested_row: row,
            first_tested_entry: 0,
        }
    }

    fn index(&self) -> usize {
        self.column.index
    }

    /// Makes tests ignore the rows before `row`, which must be the next one.
    fn restart_tests(&mut self, row: usize) {
        self.first_tested_row = row;
        self.first_tested_entry = self.column.entries.len();
    }

    /// Records a row, and returns whether the column may still need an offset.
    #[inline]
    fn observe(&mut self, row: usize, value: f64) -> bool {
        let added_entry = self.column.push(row, value);
        let tested_entries = self.column.entries.len() - self.first_tested_entry;
        let tested_rows = row + 1 - self.first_tested_row;
        let is_test_due = added_entry && tested_entries.is_power_of_two()
            || tested_rows >= MIN_ROWS_TO_TEST && tested_rows.is_power_of_two();
        !is_test_due || self.may_need_offset(tested_rows)
    }

    /// Tests the column on its latest `rows` rows.
    #[cold]
    fn may_need_offset(&self, rows: usize) -> bool {
        let entries = self.tested_entries();
        let is_mostly_zero = rows >= MIN_ROWS_TO_TEST && 2 * self.nonzeros(entries, rows) < rows;
        !is_mostly_zero && (entries.len() < MIN_ENTRIES_TO_TEST || self.sample().may_need_offset())
    }

    fn tested_entries(&self) -> &[Entry] {
        &self.column.entries[self.first_tested_entry..]
    }

    fn sample(&self) -> DistinctValues {
        let entries = self.tested_entries();
        let stride = entries.len().div_ceil(MAX_TESTED_VALUES);
        let sampled = (0..entries.len()).filter(|&at| is_sampled(at, stride));
        DistinctValues::new(sampled.map(|at| entries[at].value).chain([self.column.fill]))
    }

    /// The number of nonzero values in `rows` rows of the column that hold these `entries`.
    fn nonzeros(&self, entries: &[Entry], rows: usize) -> usize {
        let filled = if self.column.fill == 0.0 { 0 } else { rows - entries.len() };
        filled + entries.iter().filter(|entry| entry.value != 0.0).count()
    }

    /// Whether rounding to `f32` changes the column, or it lies far from zero.
    fn needs_f64(&self) -> bool {
        self.column.stored_values().any(|value| f64::from(value as f32) != value)
            || self.sample().offset().is_some()
    }

    /// The whole column, as column `index` of `matrix`, which supplies the rows that were not recorded.
    fn into_column(self, matrix: &HostMatrix, index: usize) -> ExactColumn {
        let mut column = ExactColumn { index, ..self.column };
        let unrecorded = (0..self.first_recorded_row)
            .map(|row| Entry { row: row as u32, value: matrix.get(row, index).into() })
            .filter(|entry| entry.value != 0.0);
        column.entries.splice(0..0, Vec::from_iter(unrecorded));
        column
    }
}

/// Observes a matrix as it is read, and records the `f64` values of the columns that may need an offset.
///
/// It drops a column as soon as its spread rules out an offset, so ordinary data costs next to nothing past its first
/// rows. A column's first large value restarts its tests, since the rows before may have held a sentinel for a missing
/// value.
#[derive(Default)]
pub(crate) struct OffsetDetector {
    /// The columns that are being recorded, sorted by index.
    columns: Vec<Candidate>,
    /// Whether each column has had a large value.
    had_large_value: Vec<bool>,
    /// A trained model's offsets. Their columns are kept whatever they hold.
    required: Offsets,
}

impl OffsetDetector {
    /// Starts with the sorted `columns` as candidates.
    pub fn new(columns: impl IntoIterator<Item = usize>, required: &Offsets) -> Self {
        let candidates = columns.into_iter().map(Candidate::new).collect();
        Self { columns: candidates, had_large_value: Vec::new(), required: required.clone() }
    }

    /// Observes a whole matrix, of which `rounded` is the copy in rows of `f32`.
    pub fn of_matrix(matrix: ArrayView2<'_, f64>, rounded: ArrayView2<'_, f32>) -> Self {
        const BLOCK_COLUMNS: usize = 256;
        let values = rounded.to_slice().expect("the standard layout");
        let has_large =
            |values: &[f32]| values.iter().fold(false, |any, &value| any | is_large(value.into()));
        let has_large = values.par_chunks(1 << 16).any(has_large);
        let observe_block = |first: usize| {
            let block = first..matrix.ncols().min(first + BLOCK_COLUMNS);
            let mut detector = Self::new(block.clone(), Offsets::NONE);
            for (at, row) in matrix.outer_iter().enumerate() {
                if has_large {
                    detector.restart_large_columns(
                        at,
                        block.clone().map(|column| (column, row[column])),
                    );
                } else if detector.columns.is_empty() {
                    break;
                }
                detector.update_candidates(at, |column| row[column]);
            }
            detector.columns
        };
        let firsts = (0..matrix.ncols()).into_par_iter().step_by(BLOCK_COLUMNS);
        Self { columns: firsts.flat_map_iter(observe_block).collect(), ..Self::default() }
    }

    /// Observes the next row of a dense matrix.
    #[cfg(feature = "files")]
    #[inline]
    pub fn observe_row(&mut self, row: usize, values: &[f64]) {
        if any_is_large(values) {
            self.restart_large_columns(row, values.iter().copied().enumerate());
        }
        self.update_candidates(row, |column| values[column]);
    }

    /// Observes the next row of a sparse matrix. Its entries must be sorted by column.
    #[inline]
    pub fn observe_sparse_row(&mut self, row: usize, entries: &[(u32, f64)]) {
        let indexed = entries.iter().map(|&(column, value)| (column as usize, value));
        if row < SPARSE_LEADING_ROWS {
            self.columns.extend(indexed.clone().map(|(column, _)| Candidate::new(column)));
            self.columns.sort_by_key(Candidate::index);
            self.columns.dedup_by_key(|candidate| candidate.index());
        }
        self.restart_large_columns(row, indexed);
        self.update_candidates(row, |index| {
            let found = entries.binary_search_by_key(&index, |&(column, _)| column as usize);
            found.map_or(0.0, |at| entries[at].1)
        });
    }

    /// Observes the whole next column of a matrix that is read by columns.
    #[cfg(feature = "files")]
    pub fn observe_column(&mut self, index: usize, values: impl Iterator<Item = f64> + Clone) {
        let mut candidate = Candidate::new(index);
        let is_required = self.required.get(index).is_some();
        let first_large_row = values.clone().position(is_large).unwrap_or(0);
        let mut rows = values.enumerate();
        for (row, value) in rows.by_ref().take(first_large_row) {
            candidate.column.push(row, value);
        }
        candidate.restart_tests(first_large_row);
        if rows.all(|(row, value)| candidate.observe(row, value) || is_required) {
            self.columns.push(candidate);
        }
    }

    /// Restarts the tests of each column whose first large value is in this row, adding it as a candidate if need be.
    #[inline]
    fn restart_large_columns(&mut self, row: usize, entries: impl Iterator<Item = (usize, f64)>) {
        let sorted_len = self.columns.len();
        for (index, _) in entries.filter(|&(_, value)| is_large(value)) {
            self.had_large_value.resize(self.had_large_value.len().max(index + 1), false);
            if std::mem::replace(&mut self.had_large_value[index], true) {
                continue;
            }
            match self.columns[..sorted_len].binary_search_by_key(&index, Candidate::index) {
                Ok(at) => self.columns[at].restart_tests(row),
                Err(_) => self.columns.push(Candidate::starting_at(index, row)),
            }
        }
        if self.columns.len() > sorted_len {
            self.columns.sort_by_key(Candidate::index);
        }
    }

    /// Records a row in every candidate, and drops the candidates that it rules out.
    #[inline]
    fn update_candidates(&mut self, row: usize, value_in: impl Fn(usize) -> f64) {
        self.columns.retain_mut(|candidate| {
            let index = candidate.index();
            candidate.observe(row, value_in(index)) || self.required.get(index).is_some()
        });
    }

    /// Whether rows of these values must be observed. If not, the reader may skip them.
    #[cfg(feature = "files")]
    pub fn must_observe(&self, values: &[f64]) -> bool {
        !self.columns.is_empty() || any_is_large(values)
    }

    /// The sorted columns that may need an offset, judging by a matrix that is already rounded to `f32`.
    #[cfg(feature = "files")]
    pub fn candidate_columns(matrix: &Csr, required: &Offsets) -> Vec<usize> {
        let mut detector = Self::new(required.iter().map(|(index, _)| index), required);
        let has_large =
            matrix.values.iter().fold(false, |any, &value| any | is_large(value.into()));
        let mut entries = Vec::new();
        for row in 0..matrix.rows() {
            entries.clear();
            entries.extend(matrix.row(row).map(|(column, value)| (column as u32, value.into())));
            detector.observe_sparse_row(row, &entries);
            if detector.columns.is_empty() && row >= SPARSE_LEADING_ROWS && !has_large {
                break;
            }
        }
        detector.columns.iter().map(Candidate::index).collect()
    }

    /// The memory that the recorded values take.
    #[cfg(feature = "files")]
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|candidate| size_of_val(&candidate.column.entries[..])).sum()
    }

    /// The columns of `matrix` that lie far from zero, or that rounding has changed. One that is nearly always zero is
    /// left out, since an offset would make it dense. The matrix's column 0 was observed as `first_index`.
    pub(super) fn finish(self, matrix: &HostMatrix, first_index: usize) -> ExactColumns {
        let rows = matrix.rows();
        let is_kept = |candidate: &Candidate| {
            let is_dense = 4 * candidate.nonzeros(&candidate.column.entries, rows) >= rows;
            (first_index..first_index + matrix.columns()).contains(&candidate.index())
                && (is_dense || self.required.get(candidate.index()).is_some())
                && candidate.needs_f64()
        };
        ExactColumns::from_sorted(self.columns.into_iter().filter(is_kept).map(|candidate| {
            let index = candidate.index() - first_index;
            candidate.into_column(matrix, index)
        }))
    }
}
