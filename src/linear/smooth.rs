//! A linear model's objective as full-gradient solvers see it: gradients, Hessian products and line-search trials.

use super::LinearObjective;
use crate::Result;
use crate::device::op::{LossQuery, MatTVec, Op, Pass, RidgeTerm, workspace};
use crate::device::{Buffer, Stream};
use crate::objective::{CachedMargins, LineSearchBounds, Smooth};
use crate::vector::{Combine, PendingFactorization};

impl LinearObjective<'_> {
    /// The Hessian at the current point, times `direction`.
    pub fn hessian_product(
        &mut self,
        stream: &mut Stream,
        direction: &Buffer,
        to: &Buffer,
    ) -> Result<()> {
        self.work_done.epochs += 1;
        let loss = self.loss_query(LossQuery::HessianProduct(self.scratch.products.all()));
        stream.record(self.direction_pass(direction, loss, Some(direction), to))?;
        self.design.ranks().sum_spans(stream, &[to.all()])?;
        self.if_augmented(|term, coupling| {
            term.set_direction(coupling, stream, direction)?;
            term.add_hessian_product(coupling, &self.space, stream, to)
        })
    }

    /// This rank's term of the gradient, from the current loss derivatives.
    fn local_gradient<'b>(&'b self, ridge_at: Option<&'b Buffer>, to: &'b Buffer) -> MatTVec<'b> {
        self.row_mean(&self.current.derivatives, ridge_at, to)
    }

    /// One pass that makes the current margins and derivatives those of `x`, and then takes `gradient`.
    pub(super) fn gradient_pass<'b>(&'b self, x: &'b Buffer, gradient: MatTVec<'b>) -> Op<'b, 'b> {
        Op::Pass(Pass {
            x: x.all(),
            offsets: Some(&self.loss.targets),
            products: self.current.margins.all(),
            loss: Some(self.loss_query(LossQuery::Derivatives)),
            mat_t_vec: gradient,
        })
    }

    /// Turns this rank's term of the gradient at `x`, in `to`, into the whole gradient.
    fn finish_gradient(&self, stream: &mut Stream, x: &Buffer, to: &Buffer) -> Result<()> {
        if let Some(consensus) = &self.consensus {
            return consensus.add_gradient(&self.space, stream, x, to);
        }
        self.design.ranks().sum_spans(stream, &[to.all()])?;
        self.if_augmented(|term, coupling| term.add_gradient(coupling, &self.space, stream, to))
    }

    fn sums_over_ranks(&self) -> bool {
        self.consensus.is_none() && !self.design.ranks().is_single_rank()
    }
}

impl Smooth for LinearObjective<'_> {
    fn preconditioner(&self) -> &Buffer {
        &self.preconditioner.on_device
    }

    fn search_bounds(&self) -> LineSearchBounds {
        let trace = self.hessian_trace();
        LineSearchBounds {
            loss_scale: (self.design.rows() as f32).recip(),
            is_convex: true,
            is_coupled: self.augmented.is_some() || self.consensus.is_some(),
            looks_ahead: self.lookahead.is_some(),
            max_curvature: trace * self.design.max_row_weight,
            mean_curvature: trace / self.design.width() as f64,
        }
    }

    fn margins(&self) -> Option<CachedMargins<'_>> {
        Some(CachedMargins { values: &self.current.margins, change: &self.scratch.products })
    }

    fn loss_derivatives(&self) -> Option<&Buffer> {
        Some(&self.current.derivatives)
    }

    fn set_point(&mut self, stream: &mut Stream, x: &Buffer) -> Result<()> {
        if let Some(lookahead) = &self.lookahead {
            stream.record(self.gradient_pass(x, self.local_gradient(None, &lookahead.current)))?;
        } else {
            self.design.margins(stream, x, Some(&self.loss.targets), &self.current.margins)?;
            stream.record(Op::MarginLoss(self.loss_query(LossQuery::Derivatives)))?;
        }
        self.if_augmented(|term, coupling| term.set_point(coupling, stream, x))
    }

    fn after_move(&mut self, stream: &mut Stream) -> Result<()> {
        stream.record(Op::MarginLoss(self.loss_query(LossQuery::Derivatives)))?;
        self.lookahead
            .iter()
            .try_for_each(|lookahead| lookahead.after_move(&self.space, stream))?;
        self.if_augmented(|term, coupling| term.after_move(coupling, stream))
    }

    fn gradient(
        &mut self,
        stream: &mut Stream,
        x: &Buffer,
        with_ridge: bool,
        to: &Buffer,
    ) -> Result<()> {
        let is_stale = self
            .lookahead
            .as_mut()
            .is_some_and(|lookahead| std::mem::take(&mut lookahead.is_stale));
        let gradient = self.local_gradient(with_ridge.then_some(x), to);
        if let Some(lookahead) = &self.lookahead {
            if is_stale {
                stream.record(Op::MatTVec(self.local_gradient(None, &lookahead.current)))?;
            }
            stream.copy(&lookahead.current, to)?;
            if let Some(RidgeTerm { factor, vector }) = gradient.ridge {
                let penalized = to.span(0..vector.len);
                self.space.combine(stream, penalized, Combine::new(1.0, factor), vector)?;
            }
        } else {
            stream.record(Op::MatTVec(gradient))?;
        }
        self.finish_gradient(stream, x, to)
    }

    fn gradient_at(
        &mut self,
        stream: &mut Stream,
        x: &Buffer,
        with_ridge: bool,
        to: &Buffer,
    ) -> Result<()> {
        stream.record(self.gradient_pass(x, self.local_gradient(with_ridge.then_some(x), to)))?;
        self.if_augmented(|term, coupling| term.set_point(coupling, stream, x))?;
        self.finish_gradient(stream, x, to)
    }

    /// The softmax ignores a shift of one feature's weights in every class. Only the penalty has a gradient that way,
    /// which in a large column is too weak for steps to follow.
    fn has_invariant_shifts(&self) -> bool {
        let penalty = self.penalty;
        self.design.classes > 1
            && penalty.l1 > 0.0
            && !penalty.is_bounded()
            && !penalty.is_grouped()
    }

    fn invariant_shift(&self, point: &[f32]) -> Option<Vec<f32>> {
        if !self.has_invariant_shifts() {
            return None;
        }
        let features = point[..self.design.penalized_len()].chunks_exact(self.design.classes);
        let mut shifts: Vec<_> = features
            .flat_map(|w| std::iter::repeat_n(self.penalty.optimal_shift(w) as f32, w.len()))
            .collect();
        shifts.resize(point.len(), 0.0);
        shifts.iter().any(|&shift| shift != 0.0).then_some(shifts)
    }

    /// This counts as a whole epoch, since one gradient goes with each direction.
    fn set_direction(
        &mut self,
        stream: &mut Stream,
        direction: &Buffer,
        origin: Option<&Buffer>,
    ) -> Result<()> {
        self.work_done.epochs += 1;
        match &self.lookahead {
            Some(lookahead) => {
                let origin = origin.unwrap_or(&self.current.margins);
                lookahead.set_direction(self, stream, direction, origin)?;
            }
            None => self.design.margins(stream, direction, None, &self.scratch.products)?,
        }
        self.consensus.iter().try_for_each(|term| term.set_direction(stream, direction))?;
        self.if_augmented(|term, coupling| term.set_direction(coupling, stream, direction))
    }

    fn evaluate_trial(&mut self, stream: &mut Stream, _: &Buffer, _: &Buffer) -> Result<()> {
        let query =
            LossQuery::Trial { u: self.scratch.products.all(), workspace: &self.space.workspace };
        stream.record(Op::MarginLoss(self.loss_query(query)))?;
        if self.sums_over_ranks() {
            self.space.all_reduce_trial(stream, self.design.ranks())?;
        }
        self.consensus.iter().try_for_each(|term| term.trial(&self.space, stream))?;
        self.if_augmented(|term, coupling| term.trial(coupling, stream))
    }

    /// The readback pays in two cases. Across ranks, each needless trial would cost an exchange. With a coupling it
    /// would cost a sweep, and on the CPU the readback is free.
    fn is_search_over(&mut self, stream: &mut Stream) -> Result<bool> {
        let readback_pays = self.sums_over_ranks()
            || self.augmented.is_some() && !self.space.device.limits().is_queued;
        Ok(readback_pays && self.space.fetch_scalar(stream, workspace::STATUS)? != 0.0)
    }

    fn round_length(&self, base_length: usize) -> usize {
        base_length * self.rounds_per_certificate(base_length)
    }

    fn hessian_cost(&self) -> usize {
        if self.consensus.is_some() { usize::MAX } else { self.iterations_per_hessian() }
    }

    fn begin_inverse_hessian(
        &mut self,
        stream: &mut Stream,
    ) -> Result<Option<PendingFactorization>> {
        self.factor_hessian(stream)
    }
}
