//! Cutting a data set into parts that each fit one binding.

use std::ops::Range;

use crate::device::{Device, PORTABLE_BINDING, padded};
use crate::{Error, Result};

/// Consecutive runs of rows, all of one size but the last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shards {
    rows: usize,
    size: usize,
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
        Ok(Self { rows, size: rows })
    }

    /// Shards of about equal size for rows of `width` values, made of whole batches where a batch
    /// fits. Their size is the same on every usual device, so that all draw the same batches.
    pub fn fitting(device: &Device, rows: usize, width: usize, batch: usize) -> Result<Self> {
        let binding = device.limits().binding.min(PORTABLE_BINDING);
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
        Ok(Self { rows, size: units.div_ceil(units.div_ceil(capacity / unit)) * unit })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let Self { rows, size } = *self;
        (0..rows).step_by(size).map(move |start| start..rows.min(start + size))
    }
}
