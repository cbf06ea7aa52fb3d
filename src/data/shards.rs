//! Cutting a data set into parts that each fit one binding.

use std::ops::Range;

use crate::device::padded;
use crate::{Error, Result};

/// Consecutive runs of rows, all of one size but the last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shards {
    rows: usize,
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
        Ok(Self { rows, size: rows, are_streamed: false })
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
            rows,
            size: units.div_ceil(units.div_ceil(capacity / unit)) * unit,
            are_streamed: false,
        })
    }

    pub fn streamed(self, are_streamed: bool) -> Self {
        Self { are_streamed, ..self }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let Self { rows, size, .. } = *self;
        (0..rows).step_by(size).map(move |start| start..rows.min(start + size))
    }
}
