//! Cutting a data set into parts that each fit one binding.

use std::ops::Range;

use crate::device::padded;
use crate::ranks::Share;
use crate::{Error, Result};

/// Consecutive runs of rows, all of one size but the last.
#[derive(Clone, Debug)]
pub(crate) struct Shards {
    /// The rows, and which of them this rank holds.
    pub share: Share,
    size: usize,
    /// Whether they are streamed, so that an epoch should be done with one before the next.
    pub are_streamed: bool,
}

impl Shards {
    /// All rows in one shard.
    pub fn whole(rows: usize) -> Result<Self> {
        if rows == 0 {
            return Err(Error::Shape("the data has no rows".into()));
        }
        if rows > u32::MAX as usize {
            return Err(Error::Limit(format!("{rows} rows are past the limit of {}", u32::MAX)));
        }
        Ok(Self { share: Share::whole(rows), size: rows, are_streamed: false })
    }

    /// Shards of about equal size and at most `binding` words, for rows of `width` values. They are made
    /// of whole batches where a batch fits.
    pub fn fitting(binding: usize, rows: usize, width: usize, batch: usize) -> Result<Self> {
        let capacity = binding / padded(width);
        if capacity == 0 {
            return Err(Error::Limit(format!(
                "a row of {width} values is past the limit of {binding}"
            )));
        }
        if rows <= capacity {
            return Self::whole(rows);
        }
        let unit = if batch <= capacity { batch } else { 1 };
        let units = rows.div_ceil(unit);
        Ok(Self {
            share: Share::whole(rows),
            size: units.div_ceil(units.div_ceil(capacity / unit)) * unit,
            are_streamed: false,
        })
    }

    pub fn streamed(self, are_streamed: bool) -> Self {
        Self { are_streamed, ..self }
    }

    pub fn shared(self, share: Share) -> Self {
        Self { share, ..self }
    }

    pub fn rows(&self) -> usize {
        self.share.total
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let (rows, size) = (self.rows(), self.size);
        (0..rows).step_by(size).map(move |start| start..rows.min(start + size))
    }
}
