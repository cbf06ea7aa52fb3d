//! Rows of a host matrix as the tables that a linear model's kernels read.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Shards;
use crate::device::op::{MAX_ROW, Sparse, Table};
use crate::device::{
    Buffer, Csr, Device, HostMatrix, HostRows, Paging, Standardizer, Stream, padded,
};
use crate::memory::prefetch;
use crate::{Error, Result};

/// The words that are staged on the host at once.
const STAGED: usize = 1 << 21;
/// The words worth a thread.
const GRAIN: usize = 1 << 15;

/// How rows are laid out: each column less its shift, then a 1 for an intercept, then padding.
pub(crate) struct Packing {
    matrix: HostMatrix,
    shifts: Arc<Standardizer>,
    /// The columns that a sparse table stores in every row, with their values where the matrix has
    /// none.
    full: Vec<(u32, f32)>,
    intercept: bool,
    /// For each row of a sparse matrix: its pairs.
    lens: OnceLock<Vec<u32>>,
    pub width: usize,
}

impl Packing {
    pub fn new(matrix: &HostMatrix, shifts: Vec<f32>, intercept: bool) -> Arc<Self> {
        let columns = matrix.columns();
        let shifted =
            (0..).zip(&shifts).filter(|(_, shift)| **shift != 0.0).map(|(at, shift)| (at, -shift));
        let full = shifted.chain(intercept.then_some((columns as u32, 1.0))).collect();
        let shifts = Arc::new(Standardizer { mean: shifts, scale: vec![1.0; columns] });
        Arc::new(Self {
            matrix: matrix.clone(),
            shifts,
            full,
            intercept,
            lens: OnceLock::new(),
            width: padded(columns + usize::from(intercept)),
        })
    }

    /// The words that `rows` take, and that the longest of them may.
    pub fn words(&self, rows: &[u32]) -> (usize, usize) {
        let HostMatrix::Sparse(matrix) = &self.matrix else {
            return (rows.len() * self.width, self.width);
        };
        let words = self.lens(matrix, rows).into_iter().map(|pairs| 2 * (pairs as usize).max(1));
        words.fold((0, 0), |(total, longest), words| (total + words, longest.max(words)))
    }

    /// Cuts `rows` into runs of about equal size, each of at most `binding` words.
    pub fn cut(&self, binding: usize, rows: &[u32]) -> Result<Vec<Range<usize>>> {
        let fits = |values: usize, most: usize| match values <= most {
            true => Ok(()),
            false => {
                Err(Error::Limit(format!("a row of {values} values is past the limit of {most}")))
            }
        };
        let HostMatrix::Sparse(matrix) = &self.matrix else {
            fits(self.width, MAX_ROW)?;
            return Ok(Shards::fitting(binding, rows.len(), self.width, 1)?.ranges().collect());
        };
        // A row counts as one pair at least, which leaves room for its start.
        let lens = self.lens(matrix, rows);
        let sizes = || lens.iter().map(|&len| (len as usize).max(1));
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

    /// Uploads one run of `rows`, or leaves it to be paged in. A sparse table keeps `norms`.
    pub fn table(
        self: &Arc<Self>,
        (device, stream): (&Device, &mut Stream),
        (rows, run): (&[u32], Range<usize>),
        norms: &Buffer,
        paging: Option<Paging>,
    ) -> Result<Table> {
        let (first_row, rows) = (run.start, &rows[run]);
        let (entries, sparse) = match &self.matrix {
            HostMatrix::Dense(_) => (self.dense((device, stream), rows, paging)?, None),
            HostMatrix::Sparse(matrix) => {
                let (entries, starts, longest) =
                    self.sparse((device, stream), matrix, rows, paging)?;
                let mean = entries.len().div_ceil(2 * rows.len());
                (
                    entries,
                    Some(Sparse { starts, norms: norms.clone(), longest, mean, by_column: None }),
                )
            }
        };
        Ok(Table { first_row, rows: rows.len(), width: self.width, entries, sparse })
    }

    fn dense(
        &self,
        (device, stream): (&Device, &mut Stream),
        rows: &[u32],
        paging: Option<Paging>,
    ) -> Result<Buffer> {
        let (len, width, ones) = (rows.len() * self.width, self.width, self.intercept);
        let (matrix, standardizer) = (self.matrix.clone(), self.shifts.clone());
        let rows = HostRows { matrix, rows: rows.to_vec(), standardizer };
        let fill = move |first, to: &mut [f32]| rows.fill(first, (width, ones), to);
        if let Some(paging) = paging {
            return Ok(paging.buffer(len, move |to| fill(0, to)));
        }
        let entries = device.alloc(len)?;
        stream.write_rows(&entries, width, fill).map(|()| entries)
    }

    fn is_unshifted(&self) -> bool {
        self.full.len() == usize::from(self.intercept)
    }

    /// The pairs in each of `rows`.
    fn lens(&self, matrix: &Csr, rows: &[u32]) -> Vec<u32> {
        let all = self.lens.get_or_init(|| {
            let is_kept = |&(column, _): &(usize, f32)| self.shifts.mean[column] == 0.0;
            let own = |row| {
                if self.is_unshifted() {
                    matrix.row(row).len()
                } else {
                    matrix.row(row).filter(is_kept).count()
                }
            };
            let rows = (0..matrix.rows()).into_par_iter().with_min_len(GRAIN / 16);
            rows.map(|row| (self.full.len() + own(row)) as u32).collect()
        });
        rows.iter().map(|&row| all[row as usize]).collect()
    }

    /// The pairs, the rows' starts, and the most pairs in a row.
    fn sparse(
        self: &Arc<Self>,
        (device, stream): (&Device, &mut Stream),
        matrix: &Arc<Csr>,
        rows: &[u32],
        paging: Option<Paging>,
    ) -> Result<(Buffer, Buffer, usize)> {
        let (mut starts, mut longest) = (vec![0_u32], 0);
        for pairs in self.lens(matrix, rows) {
            longest = longest.max(pairs as usize);
            starts.push(starts[starts.len() - 1] + pairs);
        }
        let (len, on_device) =
            (2 * (starts[rows.len()] as usize).max(1), device.upload(stream, &starts)?);
        if let Some(paging) = paging {
            let (packing, matrix, rows) = (self.clone(), matrix.clone(), rows.to_vec());
            let fill = move |to: &mut [f32]| {
                packing.copy_pairs(&matrix, &rows, &starts, bytemuck::cast_slice_mut(to))
            };
            return Ok((paging.buffer(len, fill), on_device, longest));
        }
        let entries = device.alloc(len)?;
        let mut first = 0;
        while first < rows.len() {
            let end = first
                + 1
                + starts[first + 2..]
                    .partition_point(|&end| ((end - starts[first]) as usize) < STAGED / 2);
            let words = entries.span(2 * starts[first] as usize..2 * starts[end] as usize);
            stream.write_with(words, |to| {
                self.copy_pairs(
                    matrix,
                    &rows[first..end],
                    &starts[first..],
                    bytemuck::cast_slice_mut(to),
                )
            })?;
            first = end;
        }
        Ok((entries, on_device, longest))
    }

    /// Fills `to` with the rows' pairs. Their `starts` count from any origin.
    fn copy_pairs(&self, matrix: &Csr, rows: &[u32], starts: &[u32], to: &mut [[u32; 2]]) {
        if rows.len() > 1 && to.len() > GRAIN {
            let half = rows.len() / 2;
            let (head, tail) = to.split_at_mut((starts[half] - starts[0]) as usize);
            rayon::join(
                || self.copy_pairs(matrix, &rows[..half], starts, head),
                || self.copy_pairs(matrix, &rows[half..], &starts[half..], tail),
            );
            return;
        }
        for (index, (&row, start)) in rows.iter().zip(starts).enumerate() {
            rows.get(index + 8).into_iter().for_each(|&row| prefetch(&matrix.starts[row as usize]));
            rows.get(index + 4).into_iter().for_each(|&row| self.matrix.prefetch(row as usize, 0));
            let (full, rest) = to[(start - starts[0]) as usize..].split_at_mut(self.full.len());
            full.iter_mut()
                .zip(&self.full)
                .for_each(|(to, &(column, value))| *to = [column, value.to_bits()]);
            let (row, mut rest) = (matrix.row(row as usize), rest.iter_mut());
            if self.is_unshifted() {
                rest.zip(row)
                    .for_each(|(to, (column, value))| *to = [column as u32, value.to_bits()]);
                continue;
            }
            for (column, value) in row {
                let pair = [column as u32, (value - self.shifts.mean[column]).to_bits()];
                match self.shifts.mean[column] {
                    0.0 => *rest.next().expect("room for each pair") = pair,
                    _ => full[self.full.partition_point(|full| full.0 < pair[0])] = pair,
                }
            }
        }
    }
}
