//! Reaching into a caller's buffer that is larger than one binding.
//!
//! Such a buffer is seen through a fixed series of windows, so that a range which moves a little
//! keeps its bind group. Neighbours overlap by a chunk, so every chunk lies whole in one of them.
//!
//! Writable bindings may not overlap. So where a tensor's operands share such a buffer, each is bound by
//! the small cells that it touches, and those that touch the same cell share one window.

use std::ops::Range;

use super::{ALIGNMENT, Binding};
use crate::device::Span;
use crate::device::op::CHUNK;
use crate::{Error, Result};

/// The bindings of one tensor's values, gradient and mask.
#[derive(Clone, Copy)]
pub(super) struct Windows<'a> {
    spans: [Span<'a>; 2],
    mask: Option<Span<'a>>,
    /// The most words in a binding.
    binding: usize,
    /// The words in a cell, where cells are used. Each of three operands touches at most two.
    cell: Option<usize>,
}

impl<'a> Windows<'a> {
    pub fn new(spans: [Span<'a>; 2], mask: Option<Span<'a>>, binding: usize) -> Result<Self> {
        let ids = [Some(spans[0]), Some(spans[1]), mask].map(|span| {
            span.filter(|span| span.buffer.len() > binding).map(|span| span.buffer.id())
        });
        let is_shared = (0..2).any(|at| ids[at].is_some() && ids[at + 1..].contains(&ids[at]));
        let cell = is_shared.then_some(binding / 8 / CHUNK * CHUNK);
        let windows = Self { spans, mask, binding, cell };
        match mask.filter(|&mask| mask.range().end > windows.of_mask(mask).end) {
            Some(Span { len: rows, .. }) => {
                Err(Error::Limit(format!("a mask of {rows} rows does not fit in one binding")))
            }
            None => Ok(windows),
        }
    }

    /// Cuts `run`, which starts on a chunk, at chunks, so that each part of each span is in a window.
    pub fn cut(self, mut run: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<'a> {
        std::iter::from_fn(move || {
            if run.is_empty() {
                return None;
            }
            let [first, second] =
                self.spans.map(|span| self.at(span, run.start).end - (span.start + run.start));
            let room = self.cell.unwrap_or(first.min(second));
            let len = if room >= run.len() { run.len() } else { room - room % CHUNK };
            run.start += len;
            Some(run.start - len..run.start)
        })
    }

    /// Slots 0 and 1, and 2 for the mask, for a run that has been cut.
    pub fn bind(self, run: &Range<usize>) -> ([Binding<'a>; 2], Binding<'a>) {
        let bound =
            |slot, span: Span<'a>, window| Binding { window, ..Binding::write(slot, span.buffer) };
        let [values, gradient] = self.spans;
        let mut all = [
            bound(
                0,
                values,
                self.cells(values.part(run.clone())).unwrap_or(self.at(values, run.start)),
            ),
            bound(
                1,
                gradient,
                self.cells(gradient.part(run.clone())).unwrap_or(self.at(gradient, run.start)),
            ),
            self.mask.map_or(Binding::write(2, None), |mask| {
                let width = values.len / mask.len;
                let rows = mask.part(run.start / width..run.end.div_ceil(width));
                bound(2, mask, self.cells(rows).unwrap_or(self.of_mask(mask)))
            }),
        ];
        // A window that has grown may reach one that it missed before, so each pair is taken twice.
        for (a, b) in [(0, 1), (0, 2), (1, 2)].repeat(if self.cell.is_some() { 2 } else { 0 }) {
            if let Some(((one, first), (other, second))) = all[a].range().zip(all[b].range())
                && one == other
                && first.start < second.end
                && second.start < first.end
            {
                let union = first.start.min(second.start)..first.end.max(second.end);
                (all[a].window, all[b].window) = (union.clone(), union);
            }
        }
        let [values, gradient, mask] = all;
        ([values, gradient], mask)
    }

    /// The window through which value `index` of a span is reached.
    fn at(self, span: Span<'_>, index: usize) -> Range<usize> {
        let (at, len) = (span.start + index, span.buffer.len());
        let start = if len <= self.binding { 0 } else { at - at % (self.binding - CHUNK) };
        start..len.min(start + self.binding)
    }

    fn of_mask(self, mask: Span<'_>) -> Range<usize> {
        let len = mask.buffer.len();
        let start = if len <= self.binding { 0 } else { mask.start - mask.start % ALIGNMENT };
        start..len.min(start + self.binding)
    }

    /// The cells that hold a span, where cells are used.
    fn cells(self, span: Span<'_>) -> Option<Range<usize>> {
        let (cell, Range { start, end }) = (self.cell?, span.range());
        Some(start - start % cell..span.buffer.len().min(end.next_multiple_of(cell)))
    }
}
