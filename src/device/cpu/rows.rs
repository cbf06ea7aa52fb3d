//! A table's rows, and their products with a vector: the twin of `product.wgsl`.

use std::sync::RwLockReadGuard;

use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView2, ArrayViewMut2};
use rayon::prelude::*;

use super::memory::{Words, read, write};
use super::product::Tile;
use super::vectorized;
use crate::device::Span;
use crate::device::op::{Product, Table, Target};

/// The stored values worth a thread.
pub(super) const GRAIN: usize = 1 << 15;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Entry {
    pub column: u32,
    pub value: f32,
}

/// Keeps a table and a list of its rows locked for reading.
pub(super) struct Locked<'a> {
    table: &'a Table,
    entries: RwLockReadGuard<'a, Words>,
    starts: Option<RwLockReadGuard<'a, Words>>,
    list: Option<(RwLockReadGuard<'a, Words>, Span<'a>)>,
}

/// The rows that an operation takes, by their place among those.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    width: usize,
    entries: &'a [f32],
    starts: &'a [u32],
    list: Option<&'a [u32]>,
}

impl<'a> Locked<'a> {
    pub fn new(table: &'a Table, list: Option<Span<'a>>) -> Self {
        let starts = table.sparse.as_ref().map(|sparse| read(&sparse.starts));
        Self {
            table,
            entries: read(&table.entries),
            starts,
            list: list.map(|list| (read(list.buffer), list)),
        }
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows {
            width: self.table.width,
            entries: &self.entries,
            starts: self.starts.as_ref().map_or(&[], |starts| bytemuck::cast_slice(starts)),
            list: self.list.as_ref().map(|(words, list)| words.indices(*list)),
        }
    }
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn index(self, slot: usize) -> usize {
        self.list.map_or(slot, |list| list[slot] as usize)
    }

    #[inline(always)]
    pub fn dense(self, slot: usize) -> &'a [f32] {
        &self.entries[self.index(slot) * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn sparse(self, slot: usize) -> &'a [Entry] {
        let row = self.index(slot);
        bytemuck::cast_slice(
            &self.entries[2 * self.starts[row] as usize..2 * self.starts[row + 1] as usize],
        )
    }

    /// Dense rows as a matrix: in place, or gathered into `room` if they are listed.
    pub fn matrix<'b>(
        self,
        slots: std::ops::Range<usize>,
        room: &'b mut Vec<f32>,
    ) -> ArrayView2<'b, f32>
    where
        'a: 'b,
    {
        let mut values = &self.entries[slots.start * self.width..];
        if self.list.is_some() {
            room.clear();
            slots.clone().for_each(|slot| room.extend_from_slice(self.dense(slot)));
            values = room;
        }
        ArrayView2::from_shape((slots.len(), self.width), values).expect("whole rows")
    }
}

pub(super) fn product(op: &Product<'_>) {
    let (locked, x, mut out) =
        (Locked::new(op.table, op.list), read(op.x.buffer), write(op.out.buffer));
    let (rows, x, out) = (locked.rows(), &x[op.x.range()], &mut out[op.out.range()]);
    let (sparse, classes, squared) = (op.table.sparse.is_some(), op.classes, op.squared);
    let block = GRAIN.div_ceil(op.table.mean_row()).max(if classes > 1 { 64 } else { 1 });
    let run = |(index, out): (usize, &mut [f32])| {
        let slots = index * block..index * block + out.len() / classes;
        if !sparse && classes > 1 {
            let out = ArrayViewMut2::from_shape((slots.len(), classes), out).expect("whole rows");
            let x = ArrayView2::from_shape((rows.width, classes), x).expect("whole columns");
            return Tile::new(out, None).multiply(rows.matrix(slots, &mut Vec::new()), x, false);
        }
        vectorized(
            #[inline(always)]
            || {
                for (slot, out) in slots.zip(out.chunks_exact_mut(classes)) {
                    match (sparse, squared) {
                        (false, false) => out[0] = dot(rows.dense(slot), x, |a| a),
                        (false, true) => out[0] = dot(rows.dense(slot), x, |a| a * a),
                        (true, false) => gather(rows.sparse(slot), x, out, |a| a),
                        (true, true) => gather(rows.sparse(slot), x, out, |a| a * a),
                    }
                }
            },
        );
    };
    match out.len() <= block * classes {
        true => run((0, out)),
        false => out.par_chunks_mut(block * classes).enumerate().for_each(run),
    }
    let Some(buffer) = op.targets else { return };
    let targets = read(buffer);
    let targets: &[Target] = bytemuck::cast_slice(&targets[..buffer.len()]);
    let mut margins = out.chunks_exact_mut(classes).enumerate().map(|(slot, margins)| {
        let row = op.table.first_row + rows.index(slot);
        margins.iter_mut().for_each(|z| *z -= targets[row].offset);
        (margins, row)
    });
    match &op.visit {
        Some(visit) => (visit.loss.visit)(visit, targets, &mut margins),
        None => margins.for_each(drop),
    }
}

/// The loops are plain ones, since an iterator's `fold` that is not inlined is not vectorised.
#[inline(always)]
fn dot(row: &[f32], x: &[f32], shape: impl Fn(f32) -> f32) -> f32 {
    let ((rows, row_rest), (xs, x_rest)) = (row.as_chunks::<32>(), x.as_chunks::<32>());
    let (mut wide, mut sums) = ([0.0; 32], [0.0; 4]);
    for (a, x) in rows.iter().zip(xs) {
        for lane in 0..32 {
            wide[lane] += shape(a[lane]) * x[lane];
        }
    }
    for (a, x) in row_rest.as_chunks::<4>().0.iter().zip(x_rest.as_chunks::<4>().0) {
        for lane in 0..4 {
            sums[lane] += shape(a[lane]) * x[lane];
        }
    }
    for quad in wide.as_chunks::<4>().0 {
        for lane in 0..4 {
            sums[lane] += quad[lane];
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

#[inline(always)]
fn gather(row: &[Entry], x: &[f32], out: &mut [f32], shape: impl Fn(f32) -> f32) {
    if let [only] = out {
        // Two sums halve the wait for each addition.
        let ((pairs, rest), mut sums) = (row.as_chunks::<2>(), [0.0; 2]);
        for [a, b] in pairs {
            sums[0] += shape(a.value) * x[a.column as usize];
            sums[1] += shape(b.value) * x[b.column as usize];
        }
        if let [last] = rest {
            sums[0] += shape(last.value) * x[last.column as usize];
        }
        *only = sums[0] + sums[1];
        return;
    }
    out.fill(0.0);
    for entry in row {
        axpy(out, shape(entry.value), &x[entry.column as usize * out.len()..]);
    }
}

/// `sum += factor · row`.
#[inline(always)]
pub(super) fn axpy(sum: &mut [f32], factor: f32, row: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(row) {
        *sum += factor * value;
    }
}
