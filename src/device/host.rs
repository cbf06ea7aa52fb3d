//! Matrices in host memory, and the standardised rows that are uploaded from them.

use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use ndarray::{ArcArray2, ArrayView2};
use rayon::iter::Either;
use rayon::prelude::*;

use super::Csr;

/// The fewest values that are worth giving to a thread.
const MIN_VALUES_PER_THREAD: usize = 1 << 15;

/// A dense matrix whose rows are each contiguous.
#[derive(Clone, Debug)]
pub(crate) enum DenseMatrix {
    Owned(ArcArray2<f32>),
    /// The caller's own values, in a shape that they fill.
    Shared(SharedValues, (usize, usize)),
    /// A memory-mapped file. The first row is at the byte `start`, and rows are `stride` values
    /// apart.
    #[cfg(feature = "files")]
    Mapped {
        file: Arc<memmap2::Mmap>,
        start: usize,
        shape: (usize, usize),
        stride: usize,
    },
}

#[derive(Clone)]
pub(crate) struct SharedValues(pub Arc<dyn AsRef<[f32]> + Send + Sync + RefUnwindSafe>);

impl std::fmt::Debug for SharedValues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SharedValues")
    }
}

impl DenseMatrix {
    #[inline(always)]
    pub fn view(&self) -> ArrayView2<'_, f32> {
        match self {
            Self::Owned(matrix) => matrix.view(),
            Self::Shared(values, shape) => ArrayView2::from_shape(*shape, (*values.0).as_ref())
                .expect("the values keep their length"),
            #[cfg(feature = "files")]
            Self::Mapped { file, start, shape, stride } => {
                let layout = ndarray::ShapeBuilder::strides(*shape, (*stride, 1));
                ArrayView2::from_shape(layout, bytemuck::cast_slice(&file[*start..]))
                    .expect("the file holds the whole matrix")
            }
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        self.view().index_axis_move(ndarray::Axis(0), row).to_slice().expect("standard layout")
    }
}

#[derive(Clone, Debug)]
pub(crate) enum HostMatrix {
    Dense(DenseMatrix),
    Sparse(Arc<Csr>),
}

impl HostMatrix {
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.view().nrows(),
            Self::Sparse(matrix) => matrix.rows(),
        }
    }

    pub fn columns(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.view().ncols(),
            Self::Sparse(matrix) => matrix.columns,
        }
    }

    pub fn get(&self, row: usize, column: usize) -> f32 {
        match self {
            Self::Dense(matrix) => matrix.row(row)[column],
            Self::Sparse(matrix) => {
                matrix.row(row).find(|&(index, _)| index == column).map_or(0.0, |(_, value)| value)
            }
        }
    }

    /// The columns and values that a row stores, which for a dense row are all of them.
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f32)> {
        match self {
            Self::Dense(matrix) => Either::Left(matrix.row(row).iter().copied().enumerate()),
            Self::Sparse(matrix) => Either::Right(matrix.row(row)),
        }
    }

    /// A sparse copy without the zeros.
    pub fn nonzeros(&self) -> Csr {
        let mut rows = Csr::empty(self.columns());
        for row in 0..self.rows() {
            rows.push_row(self.entries(row).filter(|&(_, value)| value != 0.0));
        }
        rows
    }

    /// Prefetches a row from about the column `first`. Shuffled rows lie where the hardware cannot
    /// predict.
    #[inline(always)]
    pub fn prefetch(&self, row: usize, first: usize) {
        #[inline(always)]
        fn prefetch_lines<T>(values: &[T]) {
            const VALUES_PER_CACHE_LINE: usize = 16;
            const MAX_CACHE_LINES: usize = 32;
            values
                .iter()
                .step_by(VALUES_PER_CACHE_LINE)
                .take(MAX_CACHE_LINES)
                .for_each(crate::memory::prefetch);
        }
        match self {
            Self::Dense(matrix) => prefetch_lines(&matrix.row(row)[first..]),
            Self::Sparse(matrix) => {
                let stored = matrix.row_offsets[row]..matrix.row_offsets[row + 1];
                prefetch_lines(&matrix.indices[stored.clone()]);
                prefetch_lines(&matrix.values[stored]);
            }
        }
    }

    /// Writes a row, standardised, to the start of `to`.
    #[inline(always)]
    pub fn copy_row(&self, row: usize, standardizer: &Standardizer, to: &mut [f32]) {
        self.copy_columns(row, 0..standardizer.mean.len(), standardizer, to);
    }

    /// Writes these columns of a row, standardised, to the start of `to`.
    #[inline(always)]
    fn copy_columns(
        &self,
        row: usize,
        columns: Range<usize>,
        Standardizer { mean, scale }: &Standardizer,
        to: &mut [f32],
    ) {
        let mean = &mean[columns.clone()];
        let scale = &scale[columns.clone()];
        let outputs = to.iter_mut().zip(mean.iter().zip(scale));
        match self {
            Self::Dense(matrix) => {
                let row = &matrix.row(row)[columns];
                outputs.zip(row).for_each(|((to, (mean, scale)), x)| *to = (x - mean) * scale);
            }
            Self::Sparse(matrix) => {
                outputs.for_each(|(to, (mean, scale))| *to = (0.0 - mean) * scale);
                for (column, x) in matrix.row(row).filter(|(column, _)| columns.contains(column)) {
                    let index = column - columns.start;
                    to[index] = (x - mean[index]) * scale[index];
                }
            }
        }
    }
}

/// The map x ↦ (x − mean) · scale, column by column.
#[derive(Clone, Debug)]
pub(crate) struct Standardizer {
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
}

impl Standardizer {
    pub fn identity(columns: usize) -> Self {
        Self { mean: vec![0.0; columns], scale: vec![1.0; columns] }
    }
}

/// Chosen rows of a host matrix, standardised as they are read. A GPU copies them; the CPU backend
/// keeps this view, and so holds no second copy of the data.
pub(crate) struct HostRows {
    pub matrix: HostMatrix,
    pub rows: Vec<u32>,
    pub standardizer: Arc<Standardizer>,
}

impl HostRows {
    #[inline(always)]
    pub fn prefetch(&self, index: usize, first: usize) {
        self.matrix.prefetch(self.rows[index] as usize, first);
    }

    /// Writes some columns of a row to `to`: as many as fit, from `first`.
    #[inline(always)]
    pub fn copy_row(&self, index: usize, first: usize, to: &mut [f32]) {
        let columns = first..self.standardizer.mean.len().min(first + to.len());
        self.matrix.copy_columns(self.rows[index] as usize, columns, &self.standardizer, to);
    }

    /// Writes the rows that `order` lists, with no padding. For short dense rows this is far faster than
    /// [`copy_row`](Self::copy_row), since the loads of many overlap.
    pub fn gather(&self, order: &[u32], to: &mut [f32]) {
        let Standardizer { mean, scale } = &*self.standardizer;
        let rows = to.chunks_exact_mut(mean.len()).zip(order);
        let HostMatrix::Dense(matrix) = &self.matrix else {
            return rows.for_each(|(to, &index)| self.copy_row(index as usize, 0, to));
        };
        let matrix = matrix.view();
        for (to, &index) in rows {
            let row = self.rows[index as usize] as usize;
            for (column, to) in to.iter_mut().enumerate() {
                *to = (matrix[(row, column)] - mean[column]) * scale[column];
            }
        }
    }

    /// Fills `to` with the rows from `first`. Each takes `stride` values: its columns, then a 1 for
    /// the intercept if `with_intercept`, then zeros.
    pub fn fill(&self, first: usize, stride: usize, with_intercept: bool, to: &mut [f32]) {
        let rows = to
            .par_chunks_mut(stride)
            .with_min_len(MIN_VALUES_PER_THREAD.div_ceil(stride))
            .enumerate();
        rows.for_each(|(index, to)| {
            self.rows
                .get(first + index + 2)
                .into_iter()
                .for_each(|&row| self.matrix.prefetch(row as usize, 0));
            self.copy_row(first + index, 0, to);
            let padding = to[self.standardizer.mean.len()..].iter_mut().enumerate();
            padding.for_each(|(offset, to)| *to = f32::from(with_intercept && offset == 0));
        });
    }
}
