//! Summing the losses of a pass on the device, with no dispatch of its own.

use crate::Result;
use crate::device::op::Op;
use crate::device::{Buffer, Device, Span, Stream};

/// The batches that add to one slot. This bounds its rounding error; the host sums slots in `f64`.
const DEPTH: usize = 256;

/// Lines of slots, one slot for each row of a batch. The first batch has a line to itself.
pub(crate) struct Tally {
    slots: Buffer,
    width: usize,
}

impl Tally {
    pub fn new(device: &Device, rows: usize, batch: usize) -> Result<Self> {
        let width = batch.min(rows);
        let lines = 1 + (rows.div_ceil(width) - 1).div_ceil(DEPTH);
        Ok(Self { slots: device.alloc(lines * width)?, width })
    }

    pub fn clear(&self, stream: &mut Stream) -> Result<()> {
        stream.record(Op::Clear(self.all()))
    }

    /// The slots that the pass's batch `index` adds to.
    pub fn slots(&self, index: usize, rows: usize) -> Span<'_> {
        let start = index.div_ceil(DEPTH) * self.width;
        self.slots.span(start..start + rows)
    }

    pub fn all(&self) -> Span<'_> {
        self.slots.all()
    }

    /// The mean loss of the first batch, from the slots as read back.
    pub fn first_mean(&self, slots: &[f32]) -> f64 {
        Self::mean(&slots[..self.width], self.width)
    }

    pub fn mean(slots: &[f32], rows: usize) -> f64 {
        slots.iter().map(|&slot| f64::from(slot)).sum::<f64>() / rows as f64
    }
}
