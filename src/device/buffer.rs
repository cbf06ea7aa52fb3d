//! Opaque device memory, and the views of it that operations take. Units are 32-bit words.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::budget::Reservation;

/// Rounds a length up to whole `vec4`s.
pub(crate) fn padded(len: usize) -> usize {
    len.next_multiple_of(4)
}

/// The offsets, in words, by which the CPU backend staggers long arrays. A loop over several arrays
/// that all cross a memory page at the same index stalls on them all at once, and is slower by a
/// twelfth.
pub(crate) struct Stagger;

impl Stagger {
    /// Shorter arrays are not staggered.
    pub const MIN_LEN: usize = 1 << 18;
    /// The offset between buffers, in whole cache lines.
    pub const BUFFER_OFFSET: usize = 208;
    /// The offset between the arrays of an optimizer's state, in whole cache lines.
    pub const STATE_OFFSET: usize = 288;
}

/// A handle on memory that only the backend which allocated it can access.
#[derive(Clone)]
pub(crate) struct Buffer {
    id: u64,
    len: usize,
    memory: Arc<dyn Any + Send + Sync>,
    _reservation: Option<Arc<Reservation>>,
}

impl Buffer {
    pub fn new(len: usize, memory: impl Any + Send + Sync) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            len,
            memory: Arc::new(memory),
            _reservation: None,
        }
    }

    pub(super) fn with_reservation(self, reservation: Reservation) -> Self {
        Self { _reservation: Some(Arc::new(reservation)), ..self }
    }

    /// An identifier that clones share, and that no other buffer ever has.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn all(&self) -> Span<'_> {
        self.span(0..self.len)
    }

    pub fn span(&self, range: Range<usize>) -> Span<'_> {
        assert!(range.end <= self.len, "{range:?} is outside a buffer of {}", self.len);
        Span { buffer: self, start: range.start, len: range.len() }
    }

    /// The leading `rows` of this buffer as a matrix with padded rows.
    pub fn matrix(&self, rows: usize, cols: usize) -> Matrix<'_> {
        Matrix { buffer: self, start: 0, rows, cols, stride: padded(cols), is_f16: false }
    }

    pub(super) fn is<T: Any>(&self) -> bool {
        self.memory.is::<T>()
    }

    pub(super) fn memory<T: Any>(&self) -> &T {
        self.memory.downcast_ref().expect("a buffer stays with the backend that made it")
    }

    /// Keeps the memory alive, but not its share of the budget.
    pub(super) fn shared_memory(&self) -> Arc<dyn Any + Send + Sync> {
        self.memory.clone()
    }

    /// A weak reference, by which a cache can tell when every handle has been dropped.
    pub(super) fn downgrade(&self) -> Weak<dyn Any + Send + Sync> {
        Arc::downgrade(&self.memory)
    }
}

/// A contiguous range of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub buffer: &'a Buffer,
    pub start: usize,
    pub len: usize,
}

impl Span<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// The part at `range`, counted from this span's start.
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len, "{range:?} is outside a span of {}", self.len);
        Self { start: self.start + range.start, len: range.len(), ..self }
    }
}

/// A row-major matrix. `start` and `stride` are multiples of four, so kernels move whole `vec4`s.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub buffer: &'a Buffer,
    pub start: usize,
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
    /// Whether the values are `f16`, two to a word, which only a GPU supports. `start` and `stride`
    /// then count values, not words.
    pub is_f16: bool,
}

impl Matrix<'_> {
    /// The columns in `range`, which starts at a multiple of four.
    pub fn columns(self, range: Range<usize>) -> Self {
        Self { start: self.start + range.start, cols: range.len(), ..self }
    }
}
