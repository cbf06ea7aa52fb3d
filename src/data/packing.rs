//! Rows of a host matrix as the tables that a linear model's kernels read.

use std::ops::Range;

use rayon::prelude::*;

use super::Shards;
use crate::device::op::{MAX_ROW, Sparse, Table};
use crate::device::{
    Buffer, Csr, Device, HostMatrix, PORTABLE_BINDING, Standardizer, Stream, padded,
};
use crate::{Error, Result};

/// The words that are staged on the host at once.
const STAGED: usize = 1 << 20;

/// How rows are laid out: each column less its shift, then a 1 for an intercept, then padding.
pub(crate) struct Packing<'a> {
    matrix: &'a HostMatrix,
    shifts: Standardizer,
    /// The columns that a sparse table stores in every row, with their values where the matrix has
    /// none.
    full: Vec<(u32, f32)>,
    intercept: bool,
    pub width: usize,
}

impl<'a> Packing<'a> {
    pub fn new(matrix: &'a HostMatrix, shifts: Vec<f32>, intercept: bool) -> Self {
        let columns = matrix.columns();
        let shifted =
            (0..).zip(&shifts).filter(|(_, shift)| **shift != 0.0).map(|(at, shift)| (at, -shift));
        let full = shifted.chain(intercept.then_some((columns as u32, 1.0))).collect();
        let shifts = Standardizer { mean: shifts, scale: vec![1.0; columns] };
        Self { matrix, shifts, full, intercept, width: padded(columns + usize::from(intercept)) }
    }

    /// Cuts `rows` into runs of about equal size that each fit one binding.
    pub fn cut(&self, device: &Device, rows: &[u32]) -> Result<Vec<Range<usize>>> {
        let binding = device.limits().binding.min(PORTABLE_BINDING);
        let fits = |values: usize, most: usize| match values <= most {
            true => Ok(()),
            false => {
                Err(Error::Limit(format!("a row of {values} values is past the limit of {most}")))
            }
        };
        let HostMatrix::Sparse(matrix) = self.matrix else {
            fits(self.width, MAX_ROW)?;
            return Ok(Shards::fitting(device, rows.len(), self.width, 1)?.ranges().collect());
        };
        // A row counts as one pair at least, which leaves room for its start.
        let sizes = || rows.iter().map(|&row| self.pairs(matrix, row).max(1));
        let (total, longest) = (sizes().sum::<usize>(), sizes().max().unwrap_or(0));
        fits(longest, MAX_ROW.min(binding / 4))?;
        let share = total.div_ceil(total.div_ceil(binding / 2 - longest));
        let (mut runs, mut start, mut filled) = (Vec::new(), 0, 0);
        for (end, size) in (1..).zip(sizes()) {
            filled += size;
            if filled >= share || end == rows.len() {
                runs.push(start..end);
                (start, filled) = (end, 0);
            }
        }
        Ok(runs)
    }

    /// Uploads one run of `rows`. A sparse table keeps `norms`.
    pub fn table(
        &self,
        device: &Device,
        stream: &mut Stream,
        rows: &[u32],
        run: Range<usize>,
        norms: &Buffer,
    ) -> Result<Table> {
        let (first_row, rows) = (run.start, &rows[run]);
        let (entries, sparse) = match self.matrix {
            HostMatrix::Dense(_) => (self.dense(device, stream, rows)?, None),
            HostMatrix::Sparse(matrix) => {
                let (entries, starts, longest) = self.sparse(device, stream, matrix, rows)?;
                let mean = entries.len().div_ceil(2 * rows.len());
                (entries, Some(Sparse { starts, norms: norms.clone(), longest, mean }))
            }
        };
        Ok(Table { first_row, rows: rows.len(), width: self.width, entries, sparse })
    }

    fn dense(&self, device: &Device, stream: &mut Stream, rows: &[u32]) -> Result<Buffer> {
        let (entries, at_once) =
            (device.alloc(rows.len() * self.width)?, STAGED.div_ceil(self.width));
        let mut staged = vec![0.0; at_once.min(rows.len()) * self.width];
        for (index, rows) in rows.chunks(at_once).enumerate() {
            let (staged, at) =
                (&mut staged[..rows.len() * self.width], index * at_once * self.width);
            staged.par_chunks_mut(self.width).zip(rows).for_each(|(to, &row)| {
                self.matrix.copy_row(row as usize, &self.shifts, to);
                if self.intercept {
                    to[self.matrix.columns()] = 1.0;
                }
            });
            stream.write(entries.span(at..at + staged.len()), staged)?;
        }
        Ok(entries)
    }

    fn pairs(&self, matrix: &Csr, row: u32) -> usize {
        if self.full.len() == usize::from(self.intercept) {
            return self.full.len() + matrix.row(row as usize).len();
        }
        let unshifted =
            matrix.row(row as usize).filter(|&(column, _)| self.shifts.mean[column] == 0.0);
        self.full.len() + unshifted.count()
    }

    /// The pairs, the rows' starts, and the most pairs in a row.
    fn sparse(
        &self,
        device: &Device,
        stream: &mut Stream,
        matrix: &Csr,
        rows: &[u32],
    ) -> Result<(Buffer, Buffer, usize)> {
        let (mut starts, mut longest) = (vec![0_u32], 0);
        for &row in rows {
            let pairs = self.pairs(matrix, row);
            longest = longest.max(pairs);
            starts.push(starts[starts.len() - 1] + pairs as u32);
        }
        let entries = device.alloc(2 * (starts[rows.len()] as usize).max(1))?;
        let mut staged: Vec<[u32; 2]> = Vec::new();
        for (index, &row) in rows.iter().enumerate() {
            let first = staged.len();
            staged.extend(self.full.iter().map(|&(column, value)| [column, value.to_bits()]));
            for (column, value) in matrix.row(row as usize) {
                let pair = [column as u32, (value - self.shifts.mean[column]).to_bits()];
                match self.shifts.mean[column] {
                    0.0 => staged.push(pair),
                    _ => staged[first + self.full.partition_point(|full| full.0 < pair[0])] = pair,
                }
            }
            if 2 * staged.len() >= STAGED || index + 1 == rows.len() {
                let end = 2 * starts[index + 1] as usize;
                stream.write(entries.span(end - 2 * staged.len()..end), &staged)?;
                staged.clear();
            }
        }
        Ok((entries, device.upload(stream, &starts)?, longest))
    }
}
