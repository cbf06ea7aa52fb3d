//! What the scheduler knows of a model.

use crate::Result;
use crate::data::Batch;
use crate::device::op::Operands;
use crate::device::{Buffer, Span, Stream};

/// A mean loss over rows, and its mini-batch gradient at the current parameters.
pub(crate) trait Objective: Send {
    /// Each parameter's values and gradient.
    fn operands(&mut self) -> Vec<Operands<'_>>;

    /// Records the gradient of the batch's mean loss, and adds its rows' losses to `losses`.
    fn gradient(&mut self, stream: &mut Stream, batch: Batch<'_>, losses: Span<'_>) -> Result<()>;

    /// What recorded losses are multiplied by before anyone sees them.
    fn loss_unit(&self) -> f64 {
        1.0
    }

    /// What recorded gradients have been multiplied by.
    fn gain(&self) -> f64 {
        1.0
    }

    /// The loss of a model that knows nothing, if that is known. One far above it has diverged.
    fn idle_loss(&self) -> Option<f64> {
        None
    }
}

/// Held-out rows.
pub(crate) trait Validator {
    /// Records their losses at `parameters`. Returns slots that add up to those, and the number of
    /// rows.
    fn score(&mut self, stream: &mut Stream, parameters: &[Buffer]) -> Result<(Span<'_>, usize)>;
}
