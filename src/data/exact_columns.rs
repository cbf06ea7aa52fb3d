//! The `f64` values of the few columns that may need an offset, kept beside a matrix of `f32`.

use std::sync::Arc;

use ndarray::ArcArray2;

use super::Offsets;
use crate::device::{Csr, DenseMatrix, HostMatrix};
use crate::{Result, memory};

/// One column's values, stored so that a constant or mostly zero column takes little memory.
#[derive(Clone, Debug)]
pub(super) struct ExactColumn {
    pub index: usize,
    /// The value of the first row, and of every row that `entries` does not list.
    pub fill: f64,
    /// The rows whose value differs from `fill`, in ascending order.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub row: u32,
    pub value: f64,
}

impl ExactColumn {
    pub fn new(index: usize) -> Self {
        Self { index, fill: 0.0, entries: Vec::new() }
    }

    fn from_values(index: usize, values: impl Iterator<Item = f64>) -> Self {
        let mut column = Self::new(index);
        values.enumerate().for_each(|(row, value)| _ = column.push(row, value));
        column
    }

    /// Appends a row, and returns whether that added an entry.
    #[inline]
    pub fn push(&mut self, row: usize, value: f64) -> bool {
        if row == 0 {
            self.fill = value;
        }
        let differs = value != self.fill;
        if differs {
            self.entries.push(Entry { row: row as u32, value });
        }
        differs
    }

    pub fn at(&self, row: usize) -> f64 {
        let found = self.entries.binary_search_by_key(&row, |entry| entry.row as usize);
        found.map_or(self.fill, |at| self.entries[at].value)
    }

    /// Each row's value, in order. The iterator never ends.
    fn row_values(&self) -> impl Iterator<Item = f64> {
        let mut entries = self.entries.iter().peekable();
        (0..).map(move |row| {
            entries.next_if(|entry| entry.row == row).map_or(self.fill, |entry| entry.value)
        })
    }

    /// Every value in the column, at least once.
    pub fn stored_values(&self) -> impl Iterator<Item = f64> {
        self.entries.iter().map(|entry| entry.value).chain([self.fill])
    }
}

/// The columns of a matrix whose `f64` values are kept, sorted by index.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExactColumns(Vec<Arc<ExactColumn>>);

impl ExactColumns {
    pub(super) fn from_sorted(columns: impl Iterator<Item = ExactColumn>) -> Self {
        Self(columns.map(Arc::new).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &ExactColumn> {
        self.0.iter().map(|column| &**column)
    }

    fn get(&self, index: usize) -> Option<&ExactColumn> {
        self.0.binary_search_by_key(&index, |column| column.index).ok().map(|at| &*self.0[at])
    }

    pub(super) fn value(&self, row: usize, index: usize) -> Option<f64> {
        self.get(index).map(|column| column.at(row))
    }

    pub fn contains(&self, index: usize) -> bool {
        self.get(index).is_some()
    }

    /// Turns the exact columns of a table's `cells`, in which NaN is a missing value, into those of its features.
    /// `feature` maps a column to its feature's index and its imputed value, or to `None` if it is dropped.
    #[cfg(feature = "files")]
    pub fn to_features(
        &self,
        cells: &HostMatrix,
        feature: impl Fn(usize) -> Option<(usize, f64)>,
    ) -> Self {
        let encode = |column: &ExactColumn| {
            let (index, imputed) = feature(column.index)?;
            let impute =
                |(row, value)| if cells.get(row, column.index).is_nan() { imputed } else { value };
            let values = (0..cells.rows()).zip(column.row_values()).map(impute);
            Some(ExactColumn::from_values(index, values))
        };
        Self::from_sorted(self.iter().filter_map(encode))
    }

    /// Adds any of `columns` that is not yet kept, copying it from a matrix in which it has no offset.
    pub(super) fn add_missing(&mut self, matrix: &HostMatrix, columns: &[usize]) {
        let read = |&index: &usize| {
            let values = (0..matrix.rows()).map(|row| matrix.get(row, index).into());
            Arc::new(ExactColumn::from_values(index, values))
        };
        let missing =
            Vec::from_iter(columns.iter().filter(|&&index| !self.contains(index)).map(read));
        self.0.extend(missing);
        self.0.sort_unstable_by_key(|column| column.index);
    }

    /// Changes the matrix's offsets from `from` to `to`. Each column whose offset changes must be kept here.
    pub fn recentre(&self, matrix: HostMatrix, from: &Offsets, to: &Offsets) -> Result<HostMatrix> {
        let changed = Vec::from_iter(to.minus(from).iter().map(|(index, _)| index));
        self.write_columns(matrix, &changed, to)
    }

    /// Transforms each value of the sorted `columns`, both here and in the matrix. `transform` takes the column's
    /// position in `columns`, the row, and the value.
    pub(super) fn map_columns(
        &mut self,
        matrix: HostMatrix,
        offsets: &Offsets,
        columns: &[usize],
        transform: impl Fn(usize, usize, f64) -> f64,
    ) -> Result<HostMatrix> {
        let temporary =
            Vec::from_iter(columns.iter().copied().filter(|&index| !self.contains(index)));
        self.add_missing(&matrix, columns);
        for column in &mut self.0 {
            if let Ok(at) = columns.binary_search(&column.index) {
                let values = column.row_values().take(matrix.rows());
                let values = values.enumerate().map(|(row, value)| transform(at, row, value));
                *column = Arc::new(ExactColumn::from_values(column.index, values));
            }
        }
        let matrix = self.write_columns(matrix, columns, offsets);
        self.0.retain(|column| !temporary.contains(&column.index));
        matrix
    }

    /// Overwrites the sorted `columns` of the matrix with their exact values minus their offsets.
    fn write_columns(
        &self,
        matrix: HostMatrix,
        columns: &[usize],
        offsets: &Offsets,
    ) -> Result<HostMatrix> {
        if columns.is_empty() {
            return Ok(matrix);
        }
        let centred = |&index: &usize| {
            let column = self.get(index).expect("an exact column");
            let offset = offsets.get_or_zero(index);
            column.row_values().map(move |value| (value - offset) as f32)
        };
        let values = Vec::from_iter(columns.iter().map(centred));
        Ok(match matrix {
            HostMatrix::Dense(DenseMatrix::Owned(owned)) => write_dense(owned, columns, values),
            HostMatrix::Dense(other) => write_dense(other.view().to_shared(), columns, values),
            HostMatrix::Sparse(sparse) => write_sparse(&sparse, columns, values)?,
        })
    }
}

/// Replaces each of `columns` by its iterator in `values`.
fn write_dense(
    mut matrix: ArcArray2<f32>,
    columns: &[usize],
    values: Vec<impl Iterator<Item = f32>>,
) -> HostMatrix {
    for (&index, values) in columns.iter().zip(values) {
        matrix.column_mut(index).iter_mut().zip(values).for_each(|(to, value)| *to = value);
    }
    HostMatrix::Dense(DenseMatrix::Owned(matrix))
}

/// Copies a sparse matrix, replacing each of the sorted `columns` by its iterator in `values`.
fn write_sparse(
    old: &Csr,
    columns: &[usize],
    mut values: Vec<impl Iterator<Item = f32>>,
) -> Result<HostMatrix> {
    let bytes = 8.0 * (old.values.len() + old.rows() * (1 + columns.len())) as f64;
    memory::check_available(bytes, || "rewriting the columns that have large values".into())?;
    let mut new = Csr::empty(old.columns);
    let mut entries = Vec::new();
    for row in 0..old.rows() {
        entries.extend(old.row(row).filter(|(column, _)| columns.binary_search(column).is_err()));
        let replaced = columns.iter().copied().zip(values.iter_mut().filter_map(Iterator::next));
        entries.extend(replaced.filter(|&(_, value)| value != 0.0));
        entries.sort_by_key(|&(column, _)| column);
        new.push_row(entries.drain(..));
    }
    Ok(HostMatrix::Sparse(Arc::new(new)))
}
