//! Reaching into a caller's buffer that is larger than one binding.
//!
//! Such a buffer is seen through a fixed series of windows, so that a range which moves a little
//! keeps its bind group. Neighbours overlap by a chunk, so every chunk lies whole in one of them.

use std::ops::Range;

use crate::device::Span;
use crate::device::op::CHUNK;

/// The window through which the word `at` of a buffer is reached.
pub(super) fn window(buffer_len: usize, at: usize, binding: usize) -> Range<usize> {
    if buffer_len <= binding {
        return 0..buffer_len;
    }
    let start = at - at % (binding - CHUNK);
    start..buffer_len.min(start + binding)
}

/// Cuts `run`, which starts on a chunk, at chunks, so that each part of each span is in a window.
pub(super) fn cut<'a>(
    mut run: Range<usize>,
    spans: [Span<'a>; 2],
    binding: usize,
) -> impl Iterator<Item = Range<usize>> + use<'a> {
    std::iter::from_fn(move || {
        if run.is_empty() {
            return None;
        }
        let [first, second] = spans.map(|span| {
            let at = span.start + run.start;
            window(span.buffer.len(), at, binding).end - at
        });
        let room = first.min(second);
        let len = if room >= run.len() { run.len() } else { room - room % CHUNK };
        run.start += len;
        Some(run.start - len..run.start)
    })
}
