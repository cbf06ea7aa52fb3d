//! Reading dense rows once in each iteration, instead of twice.
//!
//! An iteration needs the rows' products with its direction, and then the gradient at the point that it moves to. If
//! that point can be predicted, one pass computes both. If the step is then rejected, the solver stays where it is and
//! keeps its old gradient.

use super::LinearObjective;
use crate::device::op::{LossQuery, MarginLoss, Op, Pass, workspace};
use crate::device::{Buffer, MapContext, MapFormula, Source, Stream};
use crate::ranks::RowPartition;
use crate::storage::Checkpointer;
use crate::vector::VectorSpace;
use crate::{Ranks, Result};

/// This rank's term of the loss's gradient, at the current point and at the predicted one.
pub(super) struct Lookahead {
    pub current: Buffer,
    ahead: Buffer,
    /// Whether `current` has yet to be summed from the loss derivatives, after a checkpoint that lacked it.
    pub is_stale: bool,
}

impl LinearObjective<'_> {
    /// Looks ahead from now on, if that pays. The point must then be set.
    pub fn enable_lookahead(&mut self) -> Result<()> {
        let design = self.design;
        let pays = Pass::fits_workgroup(&design.shards[0], design.classes)
            && design.rows().saturating_mul(design.width())
                >= design.device.limits().cost_model.cache_values;
        if design.ranks().all_true(pays)? {
            let [current, ahead] = self.space.vectors()?;
            self.lookahead = Some(Lookahead { current, ahead, is_stale: false });
        }
        Ok(())
    }
}

impl Lookahead {
    /// Computes the rows' products with `direction`, and the gradient at the predicted step from the margins `origin`.
    pub fn set_direction(
        &self,
        linear: &LinearObjective<'_>,
        stream: &mut Stream,
        direction: &Buffer,
        origin: &Buffer,
    ) -> Result<()> {
        let u = linear.scratch.products.all();
        let ahead =
            linear.loss_query(LossQuery::Lookahead { u, workspace: &linear.space.workspace });
        let loss = MarginLoss { z: origin.all(), ..ahead };
        stream.record(linear.direction_pass(direction, loss, None, &self.ahead))
    }

    pub fn after_move(&self, space: &VectorSpace, stream: &mut Stream) -> Result<()> {
        stream.record(Op::Map(space.map(
            AdoptGradient,
            bind!(AdoptVectors { current: &self.current, ahead: &self.ahead }),
        )))
    }

    /// The key names the number of ranks, since the saved terms are useless to any other number.
    pub fn save_or_restore(
        &mut self,
        ranks: &Ranks,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        let name = format!("row_gradients_of_{}", ranks.count());
        self.is_stale = !checkpointer.has_optional(&name, !self.is_stale);
        if self.is_stale {
            return Ok(());
        }
        checkpointer.partitioned_buffer(
            &name,
            &RowPartition::one_row_per_rank(ranks),
            &self.current,
        )
    }
}

hyperparameters! {
    /// Makes the gradient at the predicted point the current one, if the solver moved there.
    struct AdoptGradient;
}

vectors! {
    struct AdoptVectors {
        current: Write,
        ahead: Read,
    }
}

impl MapFormula for AdoptGradient {
    const SOURCES: &[Source] = &[wgsl!("linear/adopt_gradient")];
    type Vectors = AdoptVectors;
    type Sums = ();

    #[inline(always)]
    fn apply(&self, v: &mut AdoptVectors, context: &mut MapContext<'_>) {
        v.current = if context.scalars[workspace::STEP_TAKEN] != 0.0 { v.ahead } else { v.current };
    }
}
