//! Wraps the caller's wgpu buffers as [`Buffer`] handles.

use foldhash::HashMap;

use super::memory::Memory;
use super::wgpu;
use crate::device::Buffer;
use crate::{Error, Result};

/// A buffer that is unused for this many steps is dropped from the cache, with its bind groups.
const MAX_UNUSED_STEPS: u64 = 8;

/// Gives each of the caller's buffers one handle, so that its bind groups are reused.
#[derive(Default)]
pub(crate) struct ExternalBuffers {
    handles: HashMap<wgpu::Buffer, CachedHandle>,
    step: u64,
}

struct CachedHandle {
    buffer: Buffer,
    last_used_step: u64,
}

/// A range of a caller's buffer, in words.
pub(crate) struct ExternalRange {
    buffer: Buffer,
    range: std::ops::Range<usize>,
}

impl ExternalRange {
    pub fn span(&self) -> crate::device::Span<'_> {
        self.buffer.span(self.range.clone())
    }
}

impl ExternalBuffers {
    /// Wraps `slice`, after checking that it holds whole `f32`s and has `usage`. `describe` names
    /// it in an error.
    pub fn wrap(
        &mut self,
        slice: wgpu::BufferSlice<'_>,
        usage: wgpu::BufferUsages,
        describe: impl Fn() -> String,
    ) -> Result<ExternalRange> {
        let raw = slice.buffer();
        let start = slice.offset();
        let bytes = slice.size();
        if let Some((missing, _)) = usage.difference(raw.usage()).iter_names().next() {
            return Err(Error::Buffer(format!(
                "the buffer of {} lacks {missing} usage",
                describe()
            )));
        }
        if !start.is_multiple_of(4) || !bytes.is_multiple_of(4) {
            return Err(Error::Buffer(format!(
                "the range of {} is {bytes} bytes from byte {start}: both must be multiples of 4",
                describe()
            )));
        }
        let words = |bytes: u64| (bytes / 4) as usize;
        let create = || CachedHandle {
            buffer: Buffer::new(words(raw.size()), Memory::new(raw.clone(), false)),
            last_used_step: 0,
        };
        let handle = self.handles.entry(raw.clone()).or_insert_with(create);
        handle.last_used_step = self.step;
        Ok(ExternalRange {
            buffer: handle.buffer.clone(),
            range: words(start)..words(start + bytes),
        })
    }

    /// Counts a step, and drops the handles that have long been unused.
    pub fn next_step(&mut self) {
        self.step += 1;
        self.handles.retain(|_, handle| self.step - handle.last_used_step <= MAX_UNUSED_STEPS);
    }
}
