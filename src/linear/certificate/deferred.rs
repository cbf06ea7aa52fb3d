//! Checking several sparse points with one pass over the data.
//!
//! A point's margins and dual variables need only the columns of its nonzero weights. Only v needs all columns, and the v of
//! several points are one matrix product.

use super::rows::RowValues;
use crate::Result;
use crate::device::Stream;
use crate::device::op::{LossQuery, MatTVec, Op};
use crate::linear::{LinearObjective, Restriction};
use crate::objective::Certificate;
use crate::vector::widen;

/// All that a certificate needs but v.
pub(crate) struct DeferredCheck {
    point: Vec<f32>,
    margins_then_alpha: Vec<f32>,
}

impl LinearObjective<'_> {
    /// Begins to check the current point, which is zero outside the `set` and has these `weights` in it. The loss must be
    /// smooth, and the penalty not split.
    pub fn defer_check(
        &self,
        stream: &mut Stream,
        set: &Restriction,
        weights: &[f64],
    ) -> Result<DeferredCheck> {
        let (design, margins, alpha) =
            (self.design, &self.scratch.products, &self.scratch.coefficients);
        let weights = Vec::from_iter(weights.iter().map(|&w| w as f32));
        set.margins(design, stream, &weights, margins)?;
        stream.copy(&self.current.derivatives, alpha)?;
        if design.intercept {
            self.certificate.balancer.balance(design, stream, alpha)?;
        }
        let mut point = vec![0.0; self.space.len];
        set.indices.iter().zip(weights).for_each(|(&index, w)| point[index] = w);
        Ok(DeferredCheck {
            point,
            margins_then_alpha: stream.read(&[margins.all(), alpha.all()])?.wait()?,
        })
    }

    /// Waits for each check's v. With several checks, a row must have one margin.
    pub fn deferred_row_means(
        &self,
        stream: &mut Stream,
        checks: &[DeferredCheck],
    ) -> Result<Vec<Vec<f64>>> {
        let (design, count, scratch) = (self.design, checks.len(), &self.scratch);
        let (device, margins) = (&design.device, scratch.products.len());
        let alpha = (margins..2 * margins)
            .flat_map(|at| checks.iter().map(move |check| check.margins_then_alpha[at]));
        let alpha = device.upload(stream, &Vec::from_iter(alpha))?;
        let len = count * self.space.len;
        let (out, partial_sums) = match count {
            1 => (scratch.row_mean.clone(), Some(scratch.partial_sums.clone())),
            _ => (device.alloc(len)?, design.sum_scratch(&design.shards[0], len)?),
        };
        let sum = MatTVec::new(&design.shards, alpha.all(), partial_sums.as_ref(), out.all());
        stream.record(Op::MatTVec(MatTVec { scale: (design.rows() as f32).recip(), ..sum }))?;
        let means = stream.fetch(out.all())?;
        if count == 1 {
            return Ok(vec![widen(&means)]);
        }
        Ok((0..count)
            .map(|at| means.chunks_exact(count).map(|means| means[at].into()).collect())
            .collect())
    }

    /// The certificate of a check with its `v`, under the present penalty. It takes the check's point.
    pub fn finish_deferred(&self, check: &mut DeferredCheck, v: Vec<f64>) -> Result<Certificate> {
        let rows = RowValues::with_v(self, check.margins_then_alpha.clone(), v)?;
        self.certify_values(std::mem::take(&mut check.point), &[], rows, None)
    }

    /// Makes the current margins those of a check's point.
    pub fn return_to(&self, stream: &mut Stream, check: &DeferredCheck) -> Result<()> {
        let margins = &self.current.margins;
        stream.write(margins.all(), &check.margins_then_alpha[..margins.len()])?;
        stream.record(Op::MarginLoss(self.loss_query(LossQuery::Derivatives)))
    }
}
