//! A matrix of features, dense or sparse.

use std::sync::Arc;

use ndarray::{ArcArray2, Array2, ArrayBase, ArrayView2, Data, Ix2};

use crate::device::{Csr, DenseMatrix, HostMatrix, Standardizer};
use crate::{Error, Result};

/// The most features in a row.
pub(crate) const MAX_FEATURES: usize = 1 << 24;
/// The most values in a dense matrix: 16 GiB as `f32`.
pub(crate) const MAX_VALUES: u64 = 1 << 32;

/// Rows of features, dense or sparse.
///
/// It converts from ndarray's arrays and views and, with the cargo feature `sprs`, from that crate's
/// matrices. An owned array in standard layout is taken without a copy, and clones share the data.
#[derive(Clone, Debug)]
pub struct Features(pub(crate) HostMatrix);

impl Features {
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
        let (stored, given) = (indices.len(), values.len());
        if stored != given {
            return Err(Error::Shape(format!("there are {stored} indices but {given} values")));
        }
        if starts.first() != Some(&0) || starts.last() != Some(&stored) || !starts.is_sorted() {
            return Err(Error::Shape(format!(
                "the rows' starts must rise from 0 to the {stored} values"
            )));
        }
        let mut sorted = Vec::new();
        for (row, ends) in starts.windows(2).enumerate() {
            indices[ends[0]..ends[1]].clone_into(&mut sorted);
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
        Ok(Csr { columns, starts, indices, values }.into())
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0.rows()
    }

    /// The number of features in a row.
    pub fn columns(&self) -> usize {
        self.0.columns()
    }

    /// A dense copy.
    pub fn to_dense(&self) -> Result<Array2<f32>> {
        let (rows, columns) = (self.rows(), self.columns());
        let (mut values, as_is) =
            (crate::memory::zeros(dense_size(rows, columns)?)?, Standardizer::identity(columns));
        for (row, to) in values.chunks_exact_mut(columns.max(1)).enumerate() {
            self.0.copy_row(row, &as_is, to);
        }
        Ok(Array2::from_shape_vec((rows, columns), values).expect("its size"))
    }

    pub(crate) fn check_finite(&self, what: &str) -> Result<()> {
        self.check_finite_as(what, |row| row)
    }

    /// `number` gives what a message calls each row.
    pub(crate) fn check_finite_as(
        &self,
        what: &str,
        number: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let matrix = match &self.0 {
            HostMatrix::Dense(matrix) => return check_finite_as(matrix.view(), what, number),
            HostMatrix::Sparse(matrix) => matrix,
        };
        let Some(at) = matrix.values.iter().position(|value| !value.is_finite()) else {
            return Ok(());
        };
        let row = matrix.starts.partition_point(|&start| start <= at) - 1;
        Err(not_finite(what, number(row), matrix.indices[at] as usize, matrix.values[at]))
    }
}

impl From<Csr> for Features {
    fn from(matrix: Csr) -> Self {
        Self(HostMatrix::Sparse(Arc::new(matrix)))
    }
}

impl<S: Data<Elem = f32>> From<ArrayBase<S, Ix2>> for Features {
    fn from(matrix: ArrayBase<S, Ix2>) -> Self {
        Self(HostMatrix::Dense(DenseMatrix::Owned(into_matrix(matrix))))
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
            rows.starts.push(rows.values.len());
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

/// The number of values in a dense matrix, unless it is past the limit.
pub(crate) fn dense_size(rows: usize, columns: usize) -> Result<usize> {
    let past = || {
        Error::Limit(format!(
            "{rows} dense rows of {columns} features are past the limit of 2³² values"
        ))
    };
    rows.checked_mul(columns).filter(|&size| size as u64 <= MAX_VALUES).ok_or_else(past)
}

pub(crate) fn check_width(columns: usize) -> Result<()> {
    let past = || Error::Limit(format!("{columns} features are past the limit of {MAX_FEATURES}"));
    (columns <= MAX_FEATURES).then_some(()).ok_or_else(past)
}

/// A shareable matrix in standard layout, copied only if it must be.
pub(super) fn into_matrix(matrix: ArrayBase<impl Data<Elem = f32>, Ix2>) -> ArcArray2<f32> {
    if matrix.is_standard_layout() {
        return matrix.into_owned().into_shared();
    }
    matrix.as_standard_layout().into_owned().into_shared()
}

pub(crate) fn check_finite(matrix: ArrayView2<'_, f32>, what: &str) -> Result<()> {
    check_finite_as(matrix, what, |row| row)
}

fn check_finite_as(
    matrix: ArrayView2<'_, f32>,
    what: &str,
    number: impl Fn(usize) -> usize,
) -> Result<()> {
    // With no early exit, this pass is vectorised.
    if matrix.fold(true, |all, value| all & value.is_finite()) {
        return Ok(());
    }
    let Some(at) = matrix.iter().position(|value| !value.is_finite()) else { return Ok(()) };
    let (row, column) = (at / matrix.ncols(), at % matrix.ncols());
    Err(not_finite(what, number(row), column, matrix[(row, column)]))
}

fn not_finite(what: &str, row: usize, column: usize, value: f32) -> Error {
    Error::Data(format!("{what} {column} of row {row} (counting from 0) is {value} as an f32"))
}
