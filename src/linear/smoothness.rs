//! Bounds on the curvature of the preconditioned objective, from which solvers take their step sizes.

use rand::RngExt;

use super::LinearObjective;
use super::design::SAMPLE_ROWS;
use super::objective::Scratch;
use crate::data::{SeedPurpose, seeded_rng};
use crate::device::Stream;
use crate::device::op::{LossQuery, MarginLoss, MatTVec, Op, Pass, Shard};
use crate::loss::LinearLoss;
use crate::vector::dot;
use crate::{Loss, Result};

const MAX_POWER_ITERATIONS: usize = 20;

impl LinearObjective<'_> {
    /// The trace of an upper bound on the loss's preconditioned Hessian.
    pub fn hessian_trace(&self) -> f64 {
        self.hessian_trace_with(&self.preconditioner.by_column)
    }

    pub(super) fn hessian_trace_with(&self, preconditioner: &[f64]) -> f64 {
        let columns = self.design.mean_squares.iter().zip(preconditioner);
        let smoothness = self.loss.corner_width.map_or(self.design.smoothness, f64::recip);
        smoothness * columns.map(|(square, factor)| square * factor).sum::<f64>().max(1e-10)
    }

    /// The ridge's greatest preconditioned curvature.
    pub fn ridge_smoothness(&self) -> f64 {
        let factors = &self.preconditioner.by_column[..self.design.features];
        self.penalty.l2 * factors.iter().copied().fold(0.0, f64::max)
    }

    /// A little more than the mean loss's greatest preconditioned curvature. All sparse rows are used, since a sample
    /// greatly overstates a rare column.
    pub fn loss_smoothness(&self, stream: &mut Stream) -> Result<f64> {
        let top = if self.design.is_sparse() {
            self.top_eigenvalue(stream, &self.design.shards)?
        } else {
            self.sampled_top_eigenvalue(stream)?
        };
        Ok((1.05 * self.design.smoothness * top).max(1e-30))
    }

    pub(super) fn sampled_top_eigenvalue(&self, stream: &mut Stream) -> Result<f64> {
        self.top_eigenvalue(stream, &self.design.sample(4 * SAMPLE_ROWS).0)
    }

    /// The top eigenvalue of the preconditioned mean of weight·row·rowᵀ over `shards`, by power iteration.
    fn top_eigenvalue(&self, stream: &mut Stream, shards: &[Shard]) -> Result<f64> {
        let design = self.design;
        let rows: usize = shards.iter().map(|shard| shard.rows).sum();
        let scale = (design.ranks().sum_scalar(rows as f64)? as f32).recip();
        let x = design.device.alloc(design.width())?;
        let Scratch { products, coefficients, partial_sums, row_mean } = &self.scratch;
        let (products, coefficients) = (products.span(0..rows), coefficients.span(0..rows));
        let result = row_mean.span(0..design.width());
        // The square loss's derivative multiplies each product by its row's weight.
        let loss = Some(MarginLoss {
            loss: LinearLoss::from(Loss::Square).margin_kernel(),
            classes: 1,
            z: products,
            out: coefficients,
            ..self.loss_query(LossQuery::Derivatives)
        });
        let mat_t_vec =
            MatTVec { scale, ..MatTVec::new(shards, coefficients, Some(partial_sums), result) };
        let gram_product = Pass { x: x.all(), offsets: None, products, loss, mat_t_vec };

        let roots =
            Vec::from_iter(self.preconditioner.by_column.iter().map(|factor| factor.sqrt()));
        let norm = |vector: &[f64]| dot(vector, vector).sqrt();
        let mut rng = seeded_rng(0, SeedPurpose::Weights);
        let mut vector: Vec<_> = roots.iter().map(|_| rng.random::<f64>() - 0.25).collect();
        let mut eigenvalue = 0.0;
        for _ in 0..MAX_POWER_ITERATIONS {
            let length = norm(&vector).max(1e-150);
            let scaled = vector.iter().zip(&roots).map(|(v, root)| (v * root / length) as f32);
            stream.write(x.all(), &scaled.collect::<Vec<_>>())?;
            stream.record(Op::Pass(gram_product))?;
            let product = stream.fetch(result)?.into_iter().zip(&roots);
            vector = product.map(|(entry, root)| f64::from(entry) * root).collect();
            design.ranks().sum_f64(&mut vector)?;
            let previous = std::mem::replace(&mut eigenvalue, norm(&vector));
            if (eigenvalue - previous).abs() <= 1e-3 * eigenvalue {
                break;
            }
        }
        Ok(eigenvalue)
    }
}
