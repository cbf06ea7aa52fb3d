//! Copying some columns of a shard into a narrower one.

use std::ops::Range;

use super::Shard;
use crate::device::Buffer;

/// Copies columns of some consecutive rows. A column may be copied several times, and the copies keep their order.
pub(crate) struct SelectColumns<'a> {
    pub shard: &'a Shard,
    /// The indices of the rows within the shard.
    pub rows: Range<usize>,
    /// The number of columns in the result, padded to a multiple of four.
    pub width: usize,
    pub factors: Option<ClassFactors<'a>>,
    pub layout: SelectionLayout<'a>,
}

/// Factors on the copied values. Each column of the result has a class, and each row a factor for each class.
#[derive(Clone, Copy)]
pub(crate) struct ClassFactors<'a> {
    /// The factors of the data set's rows, from its first.
    pub values: &'a Buffer,
    pub classes: usize,
    pub column_classes: &'a Buffer,
}

#[derive(Clone, Copy)]
pub(crate) enum SelectionLayout<'a> {
    Dense {
        /// The shard's column for each of the result's, or [`SelectColumns::PADDING`].
        sources: &'a Buffer,
        out: &'a Buffer,
    },
    /// Each copied entry increments its row's cursor. If `out` is given, the entry is written there, at the cursor's old
    /// value. So one operation counts the entries, and a second copies them.
    Sparse {
        /// For each of the shard's columns, the first of its copies. One more value gives the end of the last.
        first_copies: &'a Buffer,
        cursors: &'a Buffer,
        out: Option<&'a Buffer>,
    },
}

impl SelectColumns<'_> {
    /// The source of a column of zeros.
    pub const PADDING: u32 = u32::MAX;
}
