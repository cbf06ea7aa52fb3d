//! The twin of `shaders/kernels/fused`. A thread takes a tile of rows forward and back in its cache.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};
use rayon::prelude::*;

use super::dense::{Scorer, copy_rows, layer_gradient};
use super::gemm::{Ending, multiply, transpose};
use super::memory::{Room, read, write};
use crate::Result;
use crate::device::op::{Fused, FusedInput, Narrow};
use crate::device::{ActivationKernel, HostRows, padded};

/// The rows of a tile.
const TILE: usize = 96;
/// The multiply-adds below which the parts are not worth threads.
const PARALLEL: usize = 1 << 20;

/// What all parts share.
struct Pass<'a> {
    layers: &'a [Narrow],
    weights: &'a [f32],
    /// The values in a plane.
    len: usize,
    /// Each layer's weights by unit, at the same place as in a plane.
    transposed: Option<&'a [f32]>,
    activation: ActivationKernel,
    scorer: Scorer<'a>,
    table: Option<&'a HostRows>,
    accumulate: bool,
}

/// Some rows, with what the pass reads and writes for them.
struct Tile<'a> {
    order: &'a [u32],
    losses: &'a mut [f32],
    /// An earlier layer's output and slopes. Empty if the input is a table.
    hidden: &'a mut [f32],
    slopes: &'a [f32],
}

pub(super) fn fused(op: &Fused<'_>, room: &mut Room) -> Result<()> {
    let (layers, len, scoring) = (op.layers, op.parts.len, &op.scoring);
    let width = padded(layers[0].inputs);
    let each = TILE * (width + layers.iter().map(|layer| 2 * padded(layer.units)).sum::<usize>());
    let (transposed, room) = room.take(len + op.parts.count * each)?.split_at_mut(len);
    let (weights, targets, order) =
        (read(op.weights), read(scoring.targets), read(scoring.order.buffer));
    let (order, mut losses) = (order.indices(scoring.order), write(scoring.losses.buffer));
    let (table, mut hidden) = match op.input {
        FusedInput::Table(table) => (Some(table.memory()), None),
        FusedInput::Hidden { values, slopes } => (None, Some((write(values), read(slopes)))),
    };
    // A thread with one tile does better to transpose for itself.
    let share = order.len().div_ceil(op.parts.count);
    let transposed = (share > TILE || op.parts.count > 2).then(|| {
        for layer in &layers[usize::from(table.is_some())..] {
            let matrix = view(&weights[layer.start..], layer.inputs, layer.units);
            transpose(matrix, &mut transposed[layer.start - layers[0].start..], layer.inputs);
        }
        &*transposed
    });
    let scorer = Scorer { scoring, targets: &targets };
    let pass = Pass {
        layers,
        weights: &weights,
        len,
        transposed,
        activation: op.activation,
        scorer,
        table,
        accumulate: op.accumulate,
    };
    let (hidden, slopes) = hidden.as_mut().map_or((&mut [][..], &[][..]), |(h, s)| (h, s));
    let rows = Tile { order, losses: &mut losses[scoring.losses.range()], hidden, slopes };
    let planes = &mut write(&op.parts.planes)[..op.parts.count * len];
    pass.divide(rows, planes, room, share);
    Ok(())
}

/// Adds the planes up into `gradient`, in order.
pub(super) fn add_planes(planes: &[f32], gradient: &mut [f32]) {
    const BLOCK: usize = 1 << 12;
    let len = gradient.len();
    let add = |(index, sums): (usize, &mut [f32])| {
        sums.copy_from_slice(&planes[index * BLOCK..][..sums.len()]);
        for plane in planes.chunks_exact(len).skip(1) {
            super::product::add(sums, &plane[index * BLOCK..]);
        }
    };
    match planes.len() < PARALLEL / 4 {
        true => gradient.chunks_mut(BLOCK).enumerate().for_each(add),
        false => gradient.par_chunks_mut(BLOCK).enumerate().for_each(add),
    }
}

fn view(values: &[f32], rows: usize, cols: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((rows, cols).strides((padded(cols), 1)), values).expect("whole rows")
}

fn view_mut(values: &mut [f32], rows: usize, cols: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((rows, cols).strides((padded(cols), 1)), values).expect("whole rows")
}

impl<'a> Tile<'a> {
    /// Takes away the leading rows, at most `most`, whose inputs are `width` apart.
    fn take(&mut self, most: usize, width: usize) -> Self {
        let rows = most.min(self.order.len());
        Self {
            order: self.order.split_off(..rows).unwrap_or_default(),
            losses: self.losses.split_off_mut(..rows).unwrap_or_default(),
            hidden: self.hidden.split_off_mut(..rows * width).unwrap_or_default(),
            slopes: self.slopes.split_off(..rows * width).unwrap_or_default(),
        }
    }
}

impl Pass<'_> {
    /// Gives each plane `share` of the rows, and as much of `room` as the others.
    fn divide(&self, mut rows: Tile<'_>, planes: &mut [f32], room: &mut [f32], share: usize) {
        let (len, width) = (self.len, padded(self.layers[0].inputs));
        let count = planes.len() / len;
        if count == 1 {
            if !self.accumulate {
                planes.fill(0.0);
            }
            while !rows.order.is_empty() {
                self.tile(rows.take(TILE, width), planes, room);
            }
            return;
        }
        let is_small = rows.order.len() * len < PARALLEL;
        let first = rows.take(count / 2 * share, width);
        let (planes, room) = (
            planes.split_at_mut(count / 2 * len),
            room.split_at_mut(room.len() / count * (count / 2)),
        );
        let halves = (
            || self.divide(first, planes.0, room.0, share),
            || self.divide(rows, planes.1, room.1, share),
        );
        _ = if is_small { (halves.0(), halves.1()) } else { rayon::join(halves.0, halves.1) };
    }

    fn tile(&self, mut tile: Tile<'_>, plane: &mut [f32], room: &mut [f32]) {
        let (rows, inputs) = (tile.order.len(), self.layers[0].inputs);
        let (gathered, room) = room.split_at_mut(TILE * padded(inputs));
        let Some(table) = self.table else {
            let input = view_mut(std::mem::take(&mut tile.hidden), rows, inputs);
            return self.layer(
                0,
                (input, Some(view(tile.slopes, rows, inputs))),
                tile,
                plane,
                room,
            );
        };
        copy_rows(table, tile.order, 0, view_mut(gathered, rows, inputs));
        self.layer(0, (view_mut(gathered, rows, inputs), None), tile, plane, room);
    }

    /// Takes a layer forward, the later ones there and back, and this one back. Given the input's
    /// slopes, it replaces the input by its deltas.
    fn layer(
        &self,
        index: usize,
        (mut input, slopes): (ArrayViewMut2<'_, f32>, Option<ArrayView2<'_, f32>>),
        tile: Tile<'_>,
        plane: &mut [f32],
        room: &mut [f32],
    ) {
        let (Narrow { start, inputs, units }, rows) = (self.layers[index], input.nrows());
        let (weights, bias) =
            view(&self.weights[start..], inputs + 1, units).split_at(Axis(0), inputs);
        let bias = bias.to_slice().expect("one row");
        let (output, room) = room.split_at_mut(TILE * padded(units));
        let (own_slopes, room) = room.split_at_mut(TILE * padded(units));
        multiply(view_mut(output, rows, units), input.view(), weights, Ending::Plus(bias));
        if index + 1 < self.layers.len() {
            (self.activation.apply)(&mut output[..rows * padded(units)], own_slopes);
            let sums = view_mut(output, rows, units);
            self.layer(index + 1, (sums, Some(view(own_slopes, rows, units))), tile, plane, room);
        } else {
            self.scorer.score(output, units, tile.order, tile.losses);
        }
        let (deltas, at) = (view(output, rows, units), start - self.layers[0].start);
        let gradient = view_mut(&mut plane[at..], inputs + 1, units);
        layer_gradient(gradient, deltas, true, |to| multiply(to, input.t(), deltas, Ending::Add));
        if let Some(slopes) = slopes {
            let back = self.transposed.map_or(weights.t(), |transposed| {
                ArrayView2::from_shape((units, inputs), &transposed[at..]).expect("whole rows")
            });
            multiply(input.view_mut(), deltas, back, Ending::Times(slopes));
        }
    }
}
