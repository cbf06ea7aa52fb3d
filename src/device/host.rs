//! Rows in host memory, on their way to a device.

use std::sync::Arc;

use ndarray::ArcArray2;

use super::Csr;

#[derive(Clone, Debug)]
pub(crate) enum HostMatrix {
    /// In standard layout.
    Dense(ArcArray2<f32>),
    Sparse(Arc<Csr>),
}

impl HostMatrix {
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.nrows(),
            Self::Sparse(matrix) => matrix.rows(),
        }
    }

    pub fn columns(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.ncols(),
            Self::Sparse(matrix) => matrix.columns,
        }
    }

    /// Writes a row, standardised, to the start of `to`.
    #[inline(always)]
    pub fn copy_row(
        &self,
        row: usize,
        Standardizer { mean, scale }: &Standardizer,
        to: &mut [f32],
    ) {
        let slots = to.iter_mut().zip(mean.iter().zip(scale));
        match self {
            Self::Dense(matrix) => {
                let row = matrix.row(row).to_slice().expect("standard layout");
                slots.zip(row).for_each(|((to, (mean, scale)), x)| *to = (x - mean) * scale);
            }
            Self::Sparse(matrix) => {
                slots.for_each(|(to, (mean, scale))| *to = (0.0 - mean) * scale);
                matrix.row(row).for_each(|(at, x)| to[at] = (x - mean[at]) * scale[at]);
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

/// Chosen rows of a host matrix, standardised as they are read. A GPU copies them once; the CPU
/// backend keeps this view, and so holds no second copy of the data.
pub(crate) struct HostRows {
    pub matrix: HostMatrix,
    pub rows: Vec<u32>,
    pub standardizer: Arc<Standardizer>,
}

impl HostRows {
    #[inline(always)]
    pub fn copy_row(&self, index: usize, to: &mut [f32]) {
        self.matrix.copy_row(self.rows[index] as usize, &self.standardizer, to);
    }
}
