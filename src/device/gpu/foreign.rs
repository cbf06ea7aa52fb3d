//! The caller's buffers, as handles that the seam accepts.

use foldhash::HashMap;

use super::wgpu;
use crate::device::Buffer;
use crate::{Error, Result};

/// A buffer left out of this many rounds is let go, and its bind groups with it.
const KEPT_ROUNDS: u64 = 8;

/// Gives each of the caller's buffers one handle, so that its bind groups are reused.
#[derive(Default)]
pub(crate) struct ForeignBuffers {
    handles: HashMap<wgpu::Buffer, (Buffer, u64)>,
    round: u64,
}

/// A range of a caller's buffer, in words.
pub(crate) struct ForeignRange {
    buffer: Buffer,
    range: std::ops::Range<usize>,
}

impl ForeignRange {
    pub fn span(&self) -> crate::device::Span<'_> {
        self.buffer.span(self.range.clone())
    }
}

impl ForeignBuffers {
    /// Checks that `slice` holds whole `f32`s and has `usage`. `what` names it in an error.
    pub fn adopt(
        &mut self,
        slice: wgpu::BufferSlice<'_>,
        usage: wgpu::BufferUsages,
        what: impl Fn() -> String,
    ) -> Result<ForeignRange> {
        let (raw, start, bytes) = (slice.buffer(), slice.offset(), slice.size());
        if let Some((missing, _)) = usage.difference(raw.usage()).iter_names().next() {
            return Err(Error::Buffer(format!("the buffer of {} lacks {missing} usage", what())));
        }
        if !start.is_multiple_of(4) || !bytes.is_multiple_of(4) {
            return Err(Error::Buffer(format!(
                "the range of {} is {bytes} bytes from byte {start}: both must be multiples of 4",
                what()
            )));
        }
        let words = |bytes: u64| (bytes / 4) as usize;
        let fresh = || (Buffer::new(words(raw.size()), raw.clone()), 0);
        let (buffer, last_round) = self.handles.entry(raw.clone()).or_insert_with(fresh);
        *last_round = self.round;
        Ok(ForeignRange { buffer: buffer.clone(), range: words(start)..words(start + bytes) })
    }

    pub fn next_round(&mut self) {
        self.round += 1;
        self.handles.retain(|_, (_, last_round)| self.round - *last_round <= KEPT_ROUNDS);
    }
}
