//! The operations of an input encoding, which turns a row of a few inputs into the features of a network's first layer.
//!
//! An encoding's buffer holds a [`Term`] for each feature, and then the *entries* of its grids, of two values each. An
//! input that is not finite is read as zero.

use bytemuck::NoUninit;

use super::Gather;
use crate::counts::times;
use crate::device::{Buffer, Matrix, Span, padded};

/// What a feature is of the *position* `(inputs − origin) · scale`. The values are the shader's.
#[repr(u32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit)]
pub(crate) enum TermKind {
    /// The position itself.
    #[default]
    Identity = 1,
    /// The sine of `position + shift` turns.
    Wave = 2,
    /// exp(−½(position − shift)²).
    Blob = 4,
    /// A real spherical harmonic of the position's direction.
    Harmonic = 8,
    /// A level of a grid, whose vertices lie at whole positions. It gives two features, and so is listed twice.
    Grid = 16,
}

/// How one feature is computed.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, NoUninit)]
pub(crate) struct Term {
    /// The inputs that it reads. Past its `dimensions`, the column is any valid one, and the origin and scale are zero.
    pub columns: [u32; 4],
    pub origin: [f32; 4],
    pub scale: [f32; 4],
    /// A harmonic's factor in z, as coefficients from the constant up.
    pub polynomial: [f32; 4],
    pub kind: TermKind,
    pub dimensions: u32,
    /// A level's cells along each axis.
    pub resolution: u32,
    /// The index of a level's first entry. It is a multiple of [`GridGradients::MARKS_PER_WORD`].
    pub first_entry: u32,
    /// One less than a hashed level's entries. It is zero if each vertex has an entry of its own.
    pub hash_mask: u32,
    /// A harmonic's other factor is the real part of (x + iy)^order or, for a negative order, the imaginary part of
    /// (x + iy)^−order.
    pub order: i32,
    pub shift: f32,
    pub unused: u32,
}

/// An encoding's terms, with those of grids first.
pub(crate) struct Terms {
    pub terms: Vec<Term>,
    /// The inputs in a row.
    pub inputs: usize,
    /// The entries of all grids. It is a multiple of [`GridGradients::MARKS_PER_WORD`].
    pub entries: usize,
}

impl Terms {
    /// Each level of the grids, once. Level `i` gives features `2i` and `2i + 1`.
    pub fn levels(&self) -> impl ExactSizeIterator<Item = &Term> {
        self.terms[..self.terms.partition_point(|term| term.kind == TermKind::Grid)]
            .iter()
            .step_by(2)
    }

    /// The kinds of term that occur, as a mask.
    pub fn kinds(&self) -> u32 {
        self.terms.iter().fold(0, |kinds, term| kinds | term.kind as u32)
    }

    /// The most corners that a grid's cell has.
    pub fn corners(&self) -> usize {
        self.levels().map(|level| 1 << level.dimensions).max().unwrap_or(1)
    }

    /// The values of the entries, within the encoding's `buffer`.
    pub fn entries_in<'a>(&self, buffer: &'a Buffer) -> Span<'a> {
        buffer.span(self.entries_start()..self.entries_start() + 2 * self.entries)
    }

    /// The word of the encoding's buffer at which the entries start.
    pub fn entries_start(&self) -> usize {
        size_of_val(&self.terms[..]) / 4
    }

    /// The length of the encoding's buffer. A binding must have room for an entry even if there is no grid.
    pub fn buffer_len(&self) -> usize {
        self.entries_start() + (2 * self.entries).max(4)
    }
}

/// The rows of a buffer of inputs that `order` lists.
#[derive(Clone, Copy)]
pub(crate) struct Samples<'a> {
    pub buffer: &'a Buffer,
    /// Where a caller's rows start, which have no padding and whose `order` counts from 0. Without it,
    /// the buffer is a shard of features.
    pub packed_start: Option<usize>,
    pub order: Span<'a>,
}

impl<'a> From<Gather<'a>> for Samples<'a> {
    fn from(Gather { features, order }: Gather<'a>) -> Self {
        Self { buffer: features, packed_start: None, order }
    }
}

/// An encoding, and the rows that it is applied to.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'a> {
    pub samples: Samples<'a>,
    pub terms: &'a Terms,
    /// The encoding's buffer.
    pub buffer: &'a Buffer,
}

impl Encoded<'_> {
    /// The values from one row of the samples to the next.
    pub fn stride(&self) -> usize {
        if self.samples.packed_start.is_some() {
            self.terms.inputs
        } else {
            padded(self.terms.inputs)
        }
    }

    pub(super) fn estimated_flops(&self) -> u64 {
        times([32, self.samples.order.len, self.terms.terms.len(), self.terms.corners()])
    }
}

/// Writes each row's features.
pub(crate) struct Encode<'a> {
    pub input: Encoded<'a>,
    pub features: Matrix<'a>,
}

/// The deltas of an encoding's features.
#[derive(Clone, Copy)]
pub(crate) struct FeatureDeltas<'a> {
    pub input: Encoded<'a>,
    pub deltas: Matrix<'a>,
    /// Undoes the loss scaling of mixed precision. It is 1 in `f32`.
    pub scale: f32,
}

/// Writes the gradient of each row's inputs, with no padding.
pub(crate) struct EncodingInputGradient<'a> {
    pub from: FeatureDeltas<'a>,
    pub to: Span<'a>,
}

/// The gradients of the grids' entries, which are zero between steps.
pub(crate) struct GridGradients {
    /// A 64-bit integer for each value, in multiples of [`RESOLUTION`](Self::RESOLUTION).
    pub sums: Buffer,
    /// A bit for each entry, which is set if it has been added to.
    pub touched: Buffer,
}

impl GridGradients {
    pub const MARKS_PER_WORD: usize = 32;
    pub const RESOLUTION: f32 = 1.0 / (1_u64 << 40) as f32;
    /// A feature's delta is clipped to this, and one that is not finite counts as zero.
    pub const MAX_DELTA: f32 = (1 << 22) as f32;
}

/// Adds to the gradients of the entries that the rows touch.
pub(crate) struct GridGradient<'a> {
    pub from: FeatureDeltas<'a>,
    pub to: &'a GridGradients,
}

/// A step of Adam on each entry whose gradient is not zero. It clears the gradients.
pub(crate) struct GridUpdate<'a> {
    pub entries: Span<'a>,
    pub gradients: &'a GridGradients,
    /// For each entry: the first moments of its two values, then the second.
    pub moments: &'a Buffer,
    /// The learning rate, with both bias corrections.
    pub step_size: f32,
    pub betas: [f32; 2],
    pub eps: f32,
}
