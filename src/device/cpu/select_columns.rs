//! Copying columns of a shard: the twin of `select_dense.wgsl` and `select_sparse.wgsl`.

use rayon::prelude::*;

use super::memory::{read, write};
use super::rows::{LockedShard, VALUES_PER_THREAD};
use crate::device::op::{Entry, SelectColumns, SelectionLayout};

pub(super) fn select_columns(op: &SelectColumns<'_>) {
    let locked = LockedShard::new(op.shard, None);
    let rows = locked.rows();
    let factors = op.factors.map(|f| (read(f.values), read(f.column_classes), f.classes));
    let factor = |row: usize, column: usize| {
        factors.as_ref().map_or(1.0, |(values, column_classes, classes)| {
            values[(op.shard.first_row + row) * classes + column_classes[column].to_bits() as usize]
        })
    };
    match op.layout {
        SelectionLayout::Dense { sources, out } => {
            let words = read(sources);
            let sources = words.indices(sources.all());
            let out = &mut write(out)[..op.rows.len() * op.width];
            let out = out.par_chunks_mut(op.width).zip(op.rows.clone());
            out.with_min_len(VALUES_PER_THREAD.div_ceil(4 * op.width)).for_each(|(out, row)| {
                let values = rows.dense(row);
                for (to, &source) in out.iter_mut().zip(sources) {
                    *to = values.get(source as usize).copied().unwrap_or(0.0);
                }
                if factors.is_some() {
                    out.iter_mut().enumerate().for_each(|(column, to)| *to *= factor(row, column));
                }
            });
        }
        SelectionLayout::Sparse { first_copies, cursors, out } => {
            let words = read(first_copies);
            let first_copies = words.indices(first_copies.all());
            let copies = |entry: &Entry| {
                first_copies[entry.column as usize]..first_copies[entry.column as usize + 1]
            };
            let mut cursors = write(cursors);
            let cursors: &mut [u32] = bytemuck::cast_slice_mut(&mut cursors[..op.rows.len()]);
            let Some(buffer) = out else {
                let cursors = cursors.par_iter_mut().zip(op.rows.clone());
                return cursors.with_min_len(1024).for_each(|(cursor, row)| {
                    *cursor += rows.sparse(row).iter().map(|e| copies(e).len() as u32).sum::<u32>();
                });
            };
            let mut out = write(buffer);
            let out: &mut [Entry] = bytemuck::cast_slice_mut(&mut out[..buffer.len()]);
            for (cursor, row) in cursors.iter_mut().zip(op.rows.clone()) {
                for entry in rows.sparse(row) {
                    for column in copies(entry) {
                        let value = entry.value * factor(row, column as usize);
                        out[*cursor as usize] = Entry { column, value };
                        *cursor += 1;
                    }
                }
            }
        }
    }
}
