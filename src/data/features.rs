//! A matrix of features, dense or sparse.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use ndarray::{ArcArray2, Array2, ArrayBase, ArrayRef2, ArrayView2, Data, Ix2};

use super::row_major::to_rows;
use super::{ExactColumns, OffsetDetector};
use crate::device::{Csr, DenseMatrix, HostMatrix, SharedValues, Standardizer};
use crate::{Error, Result};

/// The most features in a row.
pub(crate) const MAX_FEATURES: usize = 1 << 24;
/// The most values in a dense matrix: 16 GiB as `f32`.
const MAX_DENSE_VALUES: u64 = 1 << 32;

/// Rows of features, dense or sparse.
///
/// It converts from ndarray's arrays and views and, with the cargo feature `sprs`, from that crate's
/// matrices. An owned array in standard layout is taken without a copy, and clones share the data.
/// These conversions take `f32`; [`from_f64`](Self::from_f64) and [`csr_f64`](Self::csr_f64) take `f64`.
#[derive(Clone, Debug)]
pub struct Features {
    /// The raw values, rounded to `f32`, with no offsets.
    pub(crate) matrix: HostMatrix,
    /// The `f64` values of the columns that may need an offset.
    pub(crate) exact_columns: ExactColumns,
}

impl Features {
    /// Takes `f64` values. Columns that lie far from zero, such as timestamps, keep the differences that a
    /// cast to `f32` would erase.
    ///
    /// ```
    /// use gradwell::ndarray::{Array1, Array2};
    /// use gradwell::{Dataset, Device, Features, Loss, Problem, Solver};
    ///
    /// let times = Array2::from_shape_fn((10, 1), |(row, _)| 1.7e12 + 1000.0 * row as f64);
    /// let data = Dataset::values_f64(Features::from_f64(&times), Array1::range(0.0, 10.0, 1.0))?;
    /// let device = Device::auto()?;
    /// let solution = Problem::new(&data, Loss::Square).solve(&device, Solver::auto())?;
    /// assert!(solution.model().rmse(&device, &data)? < 1e-3);
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    pub fn from_f64(matrix: &ArrayRef2<f64>) -> Self {
        let rounded = to_rows(matrix.view(), |value| value as f32);
        let detector = OffsetDetector::of_matrix(matrix.view(), rounded.view());
        Self::from(rounded).with_exact_columns(detector, 0)
    }

    /// Reads rows of `columns` values where they lie, such as in another language's array or a mapped file. The values must
    /// not change while any [`Dataset`](crate::Dataset) of them lives.
    ///
    /// ```
    /// let features = gradwell::Features::shared([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 3)?;
    /// assert_eq!(features.to_dense()?, gradwell::ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    pub fn shared(
        values: impl AsRef<[f32]> + Send + Sync + RefUnwindSafe + 'static,
        columns: usize,
    ) -> Result<Self> {
        let len = values.as_ref().len();
        if columns == 0 || !len.is_multiple_of(columns) {
            return Err(Error::Shape(format!("{len} values are not whole rows of {columns}")));
        }
        let values = SharedValues(Arc::new(values));
        Ok(HostMatrix::Dense(DenseMatrix::Shared(values, (len / columns, columns))).into())
    }

    /// [`csr`](Self::csr) with `f64` values, which are kept as [`from_f64`](Self::from_f64) keeps them.
    pub fn csr_f64(
        columns: usize,
        starts: Vec<usize>,
        indices: Vec<u32>,
        values: &[f64],
    ) -> Result<Self> {
        let rounded = values.iter().map(|&value| value as f32).collect();
        let features = Self::csr(columns, starts, indices, rounded)?;
        let mut detector = OffsetDetector::default();
        let mut entries = Vec::new();
        if let HostMatrix::Sparse(matrix) = &features.matrix {
            for (row, bounds) in matrix.row_offsets.windows(2).enumerate() {
                entries.clear();
                entries.extend((bounds[0]..bounds[1]).map(|at| (matrix.indices[at], values[at])));
                entries.sort_unstable_by_key(|&(column, _)| column);
                detector.observe_sparse_row(row, &entries);
            }
        }
        Ok(features.with_exact_columns(detector, 0))
    }

    /// Attaches the exact columns that `detector` has recorded. It observed column 0 as `first_index`.
    pub(crate) fn with_exact_columns(self, detector: OffsetDetector, first_index: usize) -> Self {
        Self { exact_columns: detector.finish(&self.matrix, first_index), ..self }
    }

    /// Compressed sparse rows, as SciPy's `indptr`, `indices` and `data`: row i holds the `indices`
    /// and `values` from `starts[i]` up to `starts[i + 1]`, with no index twice.
    ///
    /// ```
    /// let features = gradwell::Features::csr(3, vec![0, 2, 3], vec![0, 2, 1], vec![1.0, 2.0, 3.0])?;
    /// assert_eq!(features.to_dense()?, gradwell::ndarray::array![[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]);
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    pub fn csr(
        columns: usize,
        starts: Vec<usize>,
        indices: Vec<u32>,
        values: Vec<f32>,
    ) -> Result<Self> {
        let stored = indices.len();
        let given = values.len();
        if stored != given {
            return Err(Error::Shape(format!("there are {stored} indices but {given} values")));
        }
        if starts.first() != Some(&0) || starts.last() != Some(&stored) || !starts.is_sorted() {
            return Err(Error::Shape(format!(
                "the rows' starts must rise from 0 to the {stored} values"
            )));
        }
        let mut sorted = Vec::new();
        for (row, bounds) in starts.windows(2).enumerate() {
            indices[bounds[0]..bounds[1]].clone_into(&mut sorted);
            sorted.sort_unstable();
            if let Some(index) = sorted.last().filter(|&&last| last as usize >= columns) {
                return Err(Error::Shape(format!(
                    "row {row} has index {index}, of {columns} columns"
                )));
            }
            if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::Shape(format!("row {row} has index {} twice", pair[0])));
            }
        }
        Ok(Csr { columns, row_offsets: starts, indices, values }.into())
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.matrix.rows()
    }

    /// The number of features in a row.
    pub fn columns(&self) -> usize {
        self.matrix.columns()
    }

    /// A dense copy, rounded to `f32`.
    pub fn to_dense(&self) -> Result<Array2<f32>> {
        let (rows, columns) = (self.rows(), self.columns());
        let mut values = crate::memory::zeros(dense_size(rows, columns)?)?;
        let identity = Standardizer::identity(columns);
        for (row, to) in values.chunks_exact_mut(columns.max(1)).enumerate() {
            self.matrix.copy_row(row, &identity, to);
        }
        Ok(Array2::from_shape_vec((rows, columns), values).expect("its size"))
    }

    pub(crate) fn check_finite(&self, what: &str) -> Result<()> {
        self.check_finite_with_row_numbers(what, |row| row)
    }

    /// Fails unless every value is finite. The error calls a column `what`, and numbers a row by `row_number`.
    pub(crate) fn check_finite_with_row_numbers(
        &self,
        what: &str,
        row_number: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let matrix = match &self.matrix {
            HostMatrix::Dense(matrix) => {
                return check_dense_finite(matrix.view(), what, row_number);
            }
            HostMatrix::Sparse(matrix) => matrix,
        };
        let Some(at) = matrix.values.iter().position(|value| !value.is_finite()) else {
            return Ok(());
        };
        let row = matrix.row_offsets.partition_point(|&start| start <= at) - 1;
        Err(not_finite(what, row_number(row), matrix.indices[at] as usize, matrix.values[at]))
    }
}

impl From<HostMatrix> for Features {
    fn from(matrix: HostMatrix) -> Self {
        Self { matrix, exact_columns: ExactColumns::default() }
    }
}

impl From<Csr> for Features {
    fn from(matrix: Csr) -> Self {
        HostMatrix::Sparse(Arc::new(matrix)).into()
    }
}

impl<S: Data<Elem = f32>> From<ArrayBase<S, Ix2>> for Features {
    fn from(matrix: ArrayBase<S, Ix2>) -> Self {
        let matrix = match matrix.is_standard_layout() {
            true => into_matrix(matrix),
            false => to_rows(matrix.view(), |value| value).into_shared(),
        };
        HostMatrix::Dense(DenseMatrix::Owned(matrix)).into()
    }
}

impl<S: Data<Elem = f32>> From<&ArrayBase<S, Ix2>> for Features {
    fn from(matrix: &ArrayBase<S, Ix2>) -> Self {
        matrix.view().into()
    }
}

/// Copies a matrix of either storage order.
#[cfg(feature = "sprs")]
impl<I: sprs::SpIndex, P: sprs::SpIndex> From<sprs::CsMatViewI<'_, f32, I, P>> for Features {
    fn from(matrix: sprs::CsMatViewI<'_, f32, I, P>) -> Self {
        if matrix.is_csc() {
            return matrix.to_csr().view().into();
        }
        let mut rows = Csr::empty(matrix.cols());
        for row in matrix.outer_iterator() {
            // A matrix too wide for this is refused before any index is used.
            rows.indices.extend(row.indices().iter().map(|index| index.index() as u32));
            rows.values.extend_from_slice(row.data());
            rows.row_offsets.push(rows.values.len());
        }
        rows.into()
    }
}

#[cfg(feature = "sprs")]
impl<I: sprs::SpIndex, P: sprs::SpIndex> From<&sprs::CsMatI<f32, I, P>> for Features {
    fn from(matrix: &sprs::CsMatI<f32, I, P>) -> Self {
        matrix.view().into()
    }
}

/// The number of values in a dense matrix. Fails if that is past the limit.
pub(crate) fn dense_size(rows: usize, columns: usize) -> Result<usize> {
    let too_large = || {
        Error::Limit(format!(
            "{rows} dense rows of {columns} features are past the limit of 2³² values"
        ))
    };
    rows.checked_mul(columns).filter(|&size| size as u64 <= MAX_DENSE_VALUES).ok_or_else(too_large)
}

pub(crate) fn check_width(columns: usize) -> Result<()> {
    let too_large =
        || Error::Limit(format!("{columns} features are past the limit of {MAX_FEATURES}"));
    (columns <= MAX_FEATURES).then_some(()).ok_or_else(too_large)
}

/// A shareable matrix in standard layout, copied only if it must be.
pub(super) fn into_matrix<T: Clone>(matrix: ArrayBase<impl Data<Elem = T>, Ix2>) -> ArcArray2<T> {
    if matrix.is_standard_layout() {
        return matrix.into_owned().into_shared();
    }
    matrix.as_standard_layout().into_owned().into_shared()
}

/// Fails unless every value is finite as an `f32`.
pub(crate) fn check_finite<T: Copy + Into<f64>>(
    matrix: ArrayView2<'_, T>,
    what: &str,
) -> Result<()> {
    check_dense_finite(matrix, what, |row| row)
}

fn check_dense_finite<T: Copy + Into<f64>>(
    matrix: ArrayView2<'_, T>,
    what: &str,
    row_number: impl Fn(usize) -> usize,
) -> Result<()> {
    let to_f32 = |&value: &T| value.into() as f32;
    // With no early exit, this pass is vectorised.
    if matrix.fold(true, |all, value| all & to_f32(value).is_finite()) {
        return Ok(());
    }
    let Some(at) = matrix.iter().position(|value| !to_f32(value).is_finite()) else {
        return Ok(());
    };
    let (row, column) = (at / matrix.ncols(), at % matrix.ncols());
    Err(not_finite(what, row_number(row), column, to_f32(&matrix[(row, column)])))
}

fn not_finite(what: &str, row: usize, column: usize, value: f32) -> Error {
    Error::Data(format!("{what} {column} of row {row} (counting from 0) is {value} as an f32"))
}
