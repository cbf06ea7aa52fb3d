//! The Hessian as a matrix: summed on the device, usually over a sample of the rows, and factored on the host.

use nalgebra::{DMatrix, DVector};

use super::LinearObjective;
use super::aliasing::freeze_columns;
use super::design::SAMPLE_ROWS;
use crate::device::op::{LossQuery, MarginLoss, MatTVec, Op, Shard};
use crate::device::{Buffer, Readback, Span, Stream};
use crate::loss::LinearLoss;
use crate::vector::{InverseRoot, PendingFactorization, inverse_cholesky};
use crate::{Error, Loss, Result};

/// The most columns whose Hessian is worth its d² entries.
pub(crate) const MAX_HESSIAN_WIDTH: usize = 1028;
/// The multiplications that are worth spending on the Hessian of sparse rows.
const MAX_SPARSE_PRODUCTS: usize = 1 << 26;

impl LinearObjective<'_> {
    /// Begins to factor a sample's Hessian at the current margins, with any coupling's, if that is affordable.
    pub(super) fn factor_hessian(
        &self,
        stream: &mut Stream,
    ) -> Result<Option<PendingFactorization>> {
        let aliased = self.aliased_columns(stream)?;
        let Some(buffers) = self.gram_buffers()? else { return Ok(None) };
        let gram =
            self.sample_hessian(stream, &buffers, &self.current.margins, self.gram_rows())?;
        let width = self.design.width();
        let lag = self.factoring_lag();
        if lag > 0 {
            let ridge = self.ridge_diagonal();
            let thread = gram.mean.in_background(move |mean| {
                inverse_cholesky(freeze_columns(
                    &aliased,
                    ridge.added_to(square_matrix(width, &mean)),
                ))
            })?;
            return Ok(Some(PendingFactorization::started(lag, thread)));
        }
        let mut hessian = self.pool_and_add_ridge(gram)?;
        self.if_augmented(|_, coupling| {
            coupling.augmented_hessian(stream, width).map(|coupled| hessian += coupled)
        })?;
        let root =
            InverseRoot::try_new(&self.design.device, stream, freeze_columns(&aliased, hessian))?;
        Ok(Some(PendingFactorization::finished(root)))
    }

    /// This rank's term of the Hessian at the current margins, with its fraction of the ridge's. The diagonal is raised
    /// by what one row would add to it.
    pub fn local_hessian(&self, stream: &mut Stream) -> Result<DMatrix<f64>> {
        let design = self.design;
        let buffers = self.gram_buffers()?.ok_or_else(|| {
            Error::Limit(format!(
                "the device has no room for consensus-admm's matrices of {0} × {0}: raise \
                 --device-memory, or use lbfgs or fista",
                design.features
            ))
        })?;
        let max_rows = self.gram_rows() * design.ranks().count();
        let gram = self.sample_hessian(stream, &buffers, &self.current.margins, max_rows)?;
        let diagonal =
            self.ridge_diagonal().added_to(DMatrix::zeros(design.width(), design.width()));
        Ok((gram.wait(design.width())? + diagonal) * design.partition.local_fraction())
    }

    /// A sample's Hessian of the loss and the ridge at `margins`, if it is affordable.
    pub(super) fn hessian_at(
        &self,
        stream: &mut Stream,
        margins: &Buffer,
    ) -> Result<Option<DMatrix<f64>>> {
        let Some(buffers) = self.gram_buffers()? else { return Ok(None) };
        let gram = self.sample_hessian(stream, &buffers, margins, self.gram_rows())?;
        self.pool_and_add_ridge(gram).map(Some)
    }

    /// A sample's Hessian of the square loss and the ridge, if it is affordable.
    pub(super) fn sample_gram(&self, stream: &mut Stream) -> Result<Option<DMatrix<f64>>> {
        let Some(buffers) = self.gram_buffers()? else { return Ok(None) };
        let (sample, rows) = self.design.sample(self.gram_rows());
        let weights = self.row_weights(stream, rows)?;
        self.pool_and_add_ridge(buffers.gram(stream, &sample, None, weights)?).map(Some)
    }

    /// An upper bound on the Hessian of the loss and the ridge at every point, if it is affordable.
    pub fn hessian_upper_bound(&self, stream: &mut Stream) -> Result<Option<DMatrix<f64>>> {
        let Some(buffers) = self.gram_buffers()? else { return Ok(None) };
        let design = self.design;
        let weights = self.row_weights(stream, design.local_rows())?;
        let mut sum = DMatrix::zeros(design.width(), design.width());
        for shard in &design.shards {
            // A sample's worth of rows at a time keeps each dispatch short.
            let indices = design.device.upload(stream, &Vec::from_iter(0..shard.rows as u32))?;
            for first in (0..shard.rows).step_by(self.gram_rows()) {
                let end = shard.rows.min(first + self.gram_rows());
                let weights = weights.slice(shard.first_row + first..shard.first_row + end);
                let list = Some(indices.span(first..end));
                let gram = buffers.gram(stream, std::slice::from_ref(shard), list, weights)?;
                sum += gram.wait(design.width())? * weights.len as f64;
            }
        }
        design.ranks().sum_f64(sum.as_mut_slice())?;
        let scale = 1.05 * design.smoothness / design.rows() as f64;
        Ok(Some(self.ridge_diagonal().added_to(sum * scale)))
    }

    /// The Hessian of the ridge plus the proximal term of a preconditioned step of `step_size`.
    pub fn proximal_matrix(&self, step_size: f64) -> DMatrix<f64> {
        let ridge = |column| if column < self.design.features { self.penalty.l2 } else { 0.0 };
        let by_column = &self.preconditioner.by_column;
        let entry = |column: usize, _| (step_size * by_column[column]).recip() + ridge(column);
        DMatrix::from_diagonal(&DVector::from_fn(self.design.width(), entry))
    }

    /// The size of the sample that a Hessian is summed over.
    pub(super) fn gram_rows(&self) -> usize {
        let affordable = MAX_SPARSE_PRODUCTS / self.design.mean_row_len.saturating_pow(2);
        if self.design.is_sparse() { affordable.max(SAMPLE_ROWS) } else { SAMPLE_ROWS }
    }

    /// Puts the weights of the first `rows` rows in the scratch. They are the curvatures of the square loss.
    pub(super) fn row_weights(&self, stream: &mut Stream, rows: usize) -> Result<Span<'_>> {
        let out = self.scratch.coefficients.span(0..rows);
        stream.record(Op::MarginLoss(MarginLoss {
            loss: LinearLoss::from(Loss::Square).margin_kernel(),
            classes: 1,
            z: self.current.margins.span(0..rows),
            out,
            ..self.loss_query(LossQuery::Curvatures)
        }))?;
        Ok(out)
    }

    /// The loss's Hessian at `margins`, over this rank's part of the first `max_rows` rows.
    fn sample_hessian(
        &self,
        stream: &mut Stream,
        buffers: &GramBuffers,
        margins: &Buffer,
        max_rows: usize,
    ) -> Result<PendingGram> {
        let (sample, rows) = self.design.sample(max_rows);
        let curvatures = self.scratch.coefficients.span(0..rows);
        stream.record(Op::MarginLoss(MarginLoss {
            z: margins.span(0..rows * self.design.classes),
            out: curvatures,
            ..self.loss_query(LossQuery::Curvatures)
        }))?;
        buffers.gram(stream, &sample, None, curvatures)
    }

    fn pool_and_add_ridge(&self, gram: PendingGram) -> Result<DMatrix<f64>> {
        let ranks = self.design.ranks();
        let rows = gram.rows as f64;
        let mut sum = gram.wait(self.design.width())? * rows;
        ranks.sum_f64(sum.as_mut_slice())?;
        Ok(self.ridge_diagonal().added_to(sum / ranks.sum_scalar(rows)?))
    }

    /// It is `None` if the matrix is too wide, or any rank lacks the memory.
    fn gram_buffers(&self) -> Result<Option<GramBuffers>> {
        let design = self.design;
        let device = &design.device;
        if design.width() > MAX_HESSIAN_WIDTH {
            return Ok(None);
        }
        let entries = design.width() * design.width();
        let scratch_len = design.shards[0].scratch_len(entries, device.max_scratch_words());
        // Besides these two buffers there is the factor, and the running sum over streamed shards.
        let fits = device.fits_budget(3 * entries + scratch_len)
            && scratch_len.max(entries) <= device.limits().max_binding_words;
        if !design.ranks().all_true(fits)? {
            return Ok(None);
        }
        Ok(Some(GramBuffers {
            result: device.alloc(entries)?,
            scratch: device.alloc(scratch_len)?,
        }))
    }

    fn ridge_diagonal(&self) -> RidgeDiagonal {
        let design = self.design;
        let floor = |square: &f64| design.smoothness * square / design.rows() as f64;
        let floors = design.inlier_mean_squares.iter().map(floor).collect();
        let ridges =
            (0..design.width()).map(|column| self.penalty.ridge_of(column, design.features));
        RidgeDiagonal { floors, ridges: ridges.collect() }
    }
}

/// What is added to the diagonal of the loss's Hessian.
struct RidgeDiagonal {
    /// What one row would give each entry. It stands in where no sampled row has any curvature.
    floors: Vec<f64>,
    ridges: Vec<f64>,
}

impl RidgeDiagonal {
    fn added_to(&self, mut hessian: DMatrix<f64>) -> DMatrix<f64> {
        for (column, (&floor, ridge)) in self.floors.iter().zip(&self.ridges).enumerate() {
            hessian[(column, column)] = hessian[(column, column)].max(floor) + ridge;
        }
        hessian
    }
}

struct GramBuffers {
    result: Buffer,
    scratch: Buffer,
}

impl GramBuffers {
    /// The mean of coefficient·row·rowᵀ over the rows in `row_indices`, or else over all rows of `shards`.
    fn gram(
        &self,
        stream: &mut Stream,
        shards: &[Shard],
        row_indices: Option<Span<'_>>,
        coefficients: Span<'_>,
    ) -> Result<PendingGram> {
        let mat_t_vec = MatTVec::new(shards, coefficients, Some(&self.scratch), self.result.all());
        let scale = (coefficients.len as f64).recip() as f32;
        stream.record(Op::MatTVec(MatTVec { gram: true, row_indices, scale, ..mat_t_vec }))?;
        Ok(PendingGram { mean: stream.read(&[self.result.all()])?, rows: coefficients.len })
    }
}

/// A Gram matrix on its way to the host, and the number of rows that it is a mean over.
struct PendingGram {
    mean: Readback,
    rows: usize,
}

impl PendingGram {
    fn wait(self, width: usize) -> Result<DMatrix<f64>> {
        Ok(square_matrix(width, &self.mean.wait()?))
    }
}

fn square_matrix(width: usize, entries: &[f32]) -> DMatrix<f64> {
    DMatrix::from_iterator(width, width, entries.iter().copied().map(f64::from))
}
