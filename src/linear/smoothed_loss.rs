//! The loss that solvers minimise. It is the problem's loss, unless the method of multipliers has rounded its corner.

use super::{DesignMatrix, LinearObjective};
use crate::Result;
use crate::device::op::RowTarget;
use crate::device::{Buffer, MarginKernel, Stream};
use crate::storage::Checkpointer;

pub(super) struct SmoothedLoss {
    pub kernel: MarginKernel,
    /// The design matrix's targets, or a copy with the multipliers' shifts or the rows' norms filled in.
    pub targets: Buffer,
    /// The width over which the loss's corner is rounded, if it is.
    pub corner_width: Option<f64>,
}

impl SmoothedLoss {
    pub fn new(design: &DesignMatrix) -> Self {
        let targets = design.device_targets.clone();
        Self { kernel: design.loss.margin_kernel(), targets, corner_width: None }
    }

    fn round_corner(&mut self, width: f64) {
        self.kernel = self.kernel.rounded(width as f32);
        self.corner_width = Some(width);
    }

    pub fn save_or_restore(&mut self, checkpointer: &mut Checkpointer<'_>) -> Result<()> {
        let Some(mut width) = self.corner_width else { return Ok(()) };
        checkpointer.value("hinge_width", &mut width)?;
        checkpointer.per_row_buffer("targets", &self.targets)?;
        self.round_corner(width);
        Ok(())
    }
}

impl LinearObjective<'_> {
    /// Rounds the loss's corner over `width`, with the current loss derivatives (zero at first) as its multipliers. The point
    /// must then be set again.
    pub fn recentre_corner(&mut self, stream: &mut Stream, width: f64) -> Result<()> {
        let shifted = |(target, derivative): (&RowTarget, f32)| RowTarget {
            offset: target.offset - width as f32 * derivative / target.weight.max(1e-30),
            ..*target
        };
        let derivatives = stream.fetch(self.current.derivatives.all())?;
        let targets: Vec<_> = self.design.targets.iter().zip(derivatives).map(shifted).collect();
        if self.loss.targets.id() == self.design.device_targets.id() {
            self.loss.targets = self.design.device.alloc(self.loss.targets.len())?;
        }
        self.loss.round_corner(width);
        stream.write(self.loss.targets.all(), &targets)
    }
}
