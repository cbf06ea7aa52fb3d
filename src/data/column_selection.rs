//! Shards that hold a few columns of others, copied on the device.

use std::ops::Range;

use crate::Result;
use crate::device::op::{ClassFactors, Op, SelectColumns, SelectionLayout, Shard, Sparse};
use crate::device::{Buffer, Device, Stream, padded};

/// Some columns of a data set's shards, as the device looks them up.
pub(crate) struct ColumnSelection {
    device: Device,
    /// The number of columns, with the padding.
    pub width: usize,
    /// See [`SelectionLayout`]: the sources of dense rows, or the first copies of sparse ones.
    lookup: Buffer,
    column_norms: Buffer,
}

impl ColumnSelection {
    /// Selects the sorted `columns` of shards like `shard`. A column may repeat. `norm` bounds each one's Euclidean norm.
    pub fn new(
        device: &Device,
        stream: &mut Stream,
        shard: &Shard,
        columns: &[usize],
        norm: impl Fn(usize) -> f32,
    ) -> Result<Self> {
        let width = padded(columns.len());
        let mut lookup = Vec::new();
        if shard.sparse.is_some() {
            (0..).zip(columns).for_each(|(copy, &column)| lookup.resize(column + 1, copy));
            lookup.resize(shard.width + 1, columns.len() as u32);
        } else {
            lookup.extend(columns.iter().map(|&column| column as u32));
            lookup.resize(width, SelectColumns::PADDING);
        }
        let mut norms = Vec::from_iter(columns.iter().copied().map(norm));
        norms.resize(width, 1.0);
        Ok(Self {
            device: device.clone(),
            width,
            lookup: device.upload(stream, &lookup)?,
            column_norms: device.upload(stream, &norms)?,
        })
    }

    /// A shard of these columns of some `rows`, times any `factors`, which may not exceed 1. Dense rows are written to the
    /// `spare` buffer if it is long enough.
    pub fn copy(
        &self,
        stream: &mut Stream,
        shard: &Shard,
        rows: Range<usize>,
        factors: Option<ClassFactors<'_>>,
        spare: Option<Buffer>,
    ) -> Result<Shard> {
        let Self { device, width, lookup, .. } = self;
        let (first_row, count, width) = (shard.first_row + rows.start, rows.len(), *width);
        let select = |layout| {
            Op::SelectColumns(SelectColumns { shard, rows: rows.clone(), width, factors, layout })
        };
        if shard.sparse.is_none() {
            let spare = spare.filter(|spare| spare.len() >= count * width);
            let entries = spare.map_or_else(|| device.alloc(count * width), Ok)?;
            stream.record(select(SelectionLayout::Dense { sources: lookup, out: &entries }))?;
            return Ok(Shard { first_row, ..Shard::dense(entries.clone(), count, width) });
        }

        let cursors = &device.alloc(count)?;
        stream.record(select(SelectionLayout::Sparse {
            first_copies: lookup,
            cursors,
            out: None,
        }))?;
        let mut starts = vec![0];
        let mut max_row_len = 0;
        for len in stream.fetch(cursors.all())?.into_iter().map(f32::to_bits) {
            max_row_len = max_row_len.max(len as usize);
            starts.push(starts[starts.len() - 1] + len);
        }
        let stored = (starts[count] as usize).max(1);
        let entries = device.alloc(2 * stored)?;
        stream.write(cursors.all(), &starts[..count])?;
        let out = Some(&entries);
        stream.record(select(SelectionLayout::Sparse { first_copies: lookup, cursors, out }))?;
        let sparse = Sparse {
            row_starts: device.upload(stream, &starts)?,
            column_norms: self.column_norms.clone(),
            max_row_len,
            mean_row_len: stored.div_ceil(count),
            by_column: None,
        };
        Ok(Shard { first_row, rows: count, width, entries: entries.clone(), sparse: Some(sparse) })
    }
}
