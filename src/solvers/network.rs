//! A network as the scheduler's objective.

use crate::Result;
use crate::data::Batch;
use crate::device::op::Operands;
use crate::device::{Buffer, Span, Stream};
use crate::models::{Evaluation, Objective, Scaling};

pub(crate) struct NetworkObjective<'a> {
    pub evaluation: Evaluation<'a>,
    pub scaling: &'a Scaling,
    pub parameters: &'a [Buffer],
    pub gradients: &'a [Buffer],
}

impl Objective for NetworkObjective<'_> {
    fn operands(&mut self) -> Vec<Operands<'_>> {
        let pairs = self.parameters.iter().zip(self.gradients);
        pairs
            .map(|(x, g)| Operands::Device { values: x.all(), gradient: g.all(), mask: None })
            .collect()
    }

    fn gradient(&mut self, stream: &mut Stream, batch: Batch<'_>, losses: Span<'_>) -> Result<()> {
        let gradients = Some((self.gradients, self.scaling.gain()));
        self.evaluation.record(stream, self.parameters, batch, losses, gradients)
    }

    fn loss_unit(&self) -> f64 {
        self.scaling.loss_unit()
    }

    fn idle_loss(&self) -> Option<f64> {
        Some(self.scaling.idle_loss)
    }
}
