//! A copy of the design matrix by columns, for coordinate descent on the CPU backend.

use rayon::prelude::*;

use crate::device::Stream;
use crate::device::op::{Entry, Shard};
use crate::linear::DesignMatrix;
use crate::{Result, memory};

/// The values that are worth giving to a thread.
const VALUES_PER_THREAD: usize = 1 << 16;

pub(crate) struct ColumnMajor {
    /// The index of each column's first entry, and the end of the last column.
    starts: Vec<usize>,
    entries: Vec<ColumnEntry>,
    rows: usize,
    classes: usize,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(crate) struct ColumnEntry {
    pub row: u32,
    pub value: f32,
}

impl ColumnMajor {
    /// Whether the device is the host, and has room for the copy.
    pub fn is_possible(design: &DesignMatrix) -> bool {
        let words = 2 * design.rows() * design.mean_row_len;
        !design.device.limits().is_queued
            && design.device.fits_budget(words)
            && memory::is_available(4.0 * words as f64)
    }

    /// Transposes the design matrix, by a counting sort.
    pub fn new(design: &DesignMatrix, stream: &mut Stream) -> Result<Self> {
        let mut starts = vec![0; design.width() + 1];
        for (column, count) in design.column_counts().enumerate() {
            starts[column + 1] = starts[column] + count;
        }
        let mut entries = memory::zeros(starts[design.width()])?;
        let mut cursors = starts.clone();
        for shard in &design.shards {
            for_each_entry(stream, shard, |row, Entry { column, value }| {
                let cursor = &mut cursors[column as usize];
                entries[*cursor] = ColumnEntry { row: (shard.first_row + row) as u32, value };
                *cursor += 1;
            })?;
        }
        Ok(Self { starts, entries, rows: design.rows(), classes: design.classes })
    }

    #[inline]
    pub fn column(&self, column: usize) -> &[ColumnEntry] {
        &self.entries[self.starts[column]..self.starts[column + 1]]
    }

    /// The rows' products with a vector that holds `values` at these `indices` of a point.
    pub(super) fn products(&self, indices: &[usize], values: &[f32]) -> Vec<f32> {
        let mut products = vec![0.0; self.rows * self.classes];
        for (&index, &weight) in indices.iter().zip(values).filter(|(_, weight)| **weight != 0.0) {
            let products = &mut products[index % self.classes..];
            for entry in self.column(index / self.classes) {
                products[entry.row as usize * self.classes] += weight * entry.value;
            }
        }
        products
    }

    /// The mean of the rows times their `coefficients`, at these `indices` of a point.
    pub(super) fn row_mean(&self, indices: &[usize], coefficients: &[f32]) -> Vec<f64> {
        let mean = |&index: &usize| {
            let coefficients = &coefficients[index % self.classes..];
            let term = |entry: &ColumnEntry| {
                f64::from(coefficients[entry.row as usize * self.classes]) * f64::from(entry.value)
            };
            self.column(index / self.classes).iter().map(term).sum::<f64>() / self.rows as f64
        };
        let mean_len = self.entries.len().div_ceil(self.starts.len()).max(64);
        indices.par_iter().with_min_len(VALUES_PER_THREAD.div_ceil(mean_len)).map(mean).collect()
    }
}

/// Calls `visit` with each stored entry, and its row within the shard.
fn for_each_entry(
    stream: &mut Stream,
    shard: &Shard,
    mut visit: impl FnMut(usize, Entry),
) -> Result<()> {
    /// The rows that are read at a time, so that they stay in cache.
    const ROWS: usize = 256;
    let starts =
        shard.sparse.as_ref().map(|sparse| stream.fetch(sparse.row_starts.all())).transpose()?;
    let start = |row: usize| {
        starts.as_ref().map_or_else(|| row * shard.width, |s| 2 * s[row].to_bits() as usize)
    };
    for first in (0..shard.rows).step_by(ROWS) {
        let end = shard.rows.min(first + ROWS);
        let words = stream.fetch(shard.entries.span(start(first)..start(end)))?;
        for row in first..end {
            let words = &words[start(row) - start(first)..start(row + 1) - start(first)];
            match starts {
                Some(_) => bytemuck::cast_slice(words).iter().for_each(|&entry| visit(row, entry)),
                None => (0..)
                    .zip(words)
                    .for_each(|(column, &value)| visit(row, Entry { column, value })),
            }
        }
    }
    Ok(())
}
