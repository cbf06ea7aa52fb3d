//! The twins of `shaders/kernels/dense`. Each tile is finished while it is still in cache.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::gemm::Ending;
use super::memory::{Room, read, write};
use super::product::{STREAMED, Tile, add, row_mut};
use super::vectorized;
use crate::Result;
use crate::device::op::{
    Bend, Finish, Forward, Gather, InputGradient, Loss, Scoring, WeightGradient,
};
use crate::device::{ActivationFormula, HostRows, padded};

/// The columns of a bias gradient that are summed together.
const STRIP: usize = 64;

/// Activates sums, and leaves the derivatives in the second slice.
pub(crate) type Activate = fn(&mut [f32], &mut [f32]);

pub(crate) fn activate<F: ActivationFormula>(sums: &mut [f32], slopes: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            for (sum, slope) in sums.iter_mut().zip(slopes) {
                let (value, derivative) = F::activate(*sum);
                *sum = if sum.is_finite() { value } else { *sum };
                *slope = derivative;
            }
        },
    );
}

pub(super) fn forward(op: &Forward<'_>, room: &mut Room) -> Result<()> {
    let (weights, depth) = (read(op.weights.buffer), op.input.cols);
    let (weights, bias) = weights.view(op.weights).split_at(Axis(0), depth);
    let bias = bias.to_slice().expect("one row");
    let mut output = write(op.output.buffer);
    let mut slopes = match op.finish {
        Finish::Activate { slopes, .. } | Finish::Times(slopes) => Some(write(slopes)),
        _ => None,
    };
    let slopes = slopes.as_mut().map(|slopes| slopes.view_mut(op.output));
    let mut whole = Tile::new(output.view_mut(op.output), slopes);
    if let Some(at) = whole.split_of_sum(depth) {
        let shape = whole.out.dim();
        let mut later =
            ArrayViewMut2::from_shape(shape, room.take(shape.0 * shape.1)?).expect("its size");
        let outputs = [whole.out.view_mut(), later.view_mut()];
        halves_of_sum(op, at, (weights, bias), outputs);
        whole.divide_rows(&|mut tile| {
            for row in 0..tile.out.nrows() {
                let later = later.row(tile.row + row).to_slice().expect("one row");
                vectorized(
                    #[inline(always)]
                    || add(row_mut(&mut tile.out, row), later),
                );
            }
            finish(op, tile);
        });
    } else {
        if let Some(from) = op.gather {
            gather(from, 0, write(op.input.buffer).view_mut(op.input));
        }
        let input = read(op.input.buffer);
        whole.divide(depth, &|mut tile| {
            affine(op, &mut tile, input.view(op.input), (weights, bias));
            finish(op, tile);
        });
    }
    drop(output);
    if let Finish::Loss(scoring) = op.finish {
        loss(&Loss { scores: op.output, scoring });
    }
    Ok(())
}

/// Sums the terms before `at` into one output, with the bias, and the rest into the other.
fn halves_of_sum(
    op: &Forward<'_>,
    at: usize,
    (weights, bias): (ArrayView2<'_, f32>, &[f32]),
    [out, later]: [ArrayViewMut2<'_, f32>; 2],
) {
    let mut input = write(op.input.buffer);
    let (mut inputs, weights) =
        (input.view_mut(op.input).split_at(Axis(1), at), weights.split_at(Axis(0), at));
    let first = || {
        op.gather.into_iter().for_each(|from| gather(from, 0, inputs.0.view_mut()));
        Tile::new(out, None)
            .divide(at, &|mut tile| affine(op, &mut tile, inputs.0.view(), (weights.0, bias)));
    };
    let second = || {
        op.gather.into_iter().for_each(|from| gather(from, at, inputs.1.view_mut()));
        Tile::new(later, None).divide(weights.1.nrows(), &|mut tile| {
            tile.multiply(inputs.1.view(), weights.1, Ending::Replace)
        });
    };
    rayon::join(first, second);
}

/// A tile's part of `input · weights`, with the bias unless that comes later.
fn affine(
    op: &Forward<'_>,
    tile: &mut Tile<'_>,
    input: ArrayView2<'_, f32>,
    (weights, bias): (ArrayView2<'_, f32>, &[f32]),
) {
    let bias = &bias[tile.col..];
    match (op.finish, op.accumulate) {
        (Finish::Later, adds) => tile.multiply(input, weights, Ending::adding(adds)),
        (_, false) => tile.multiply(input, weights, Ending::Plus(bias)),
        (_, true) => {
            tile.multiply(input, weights, Ending::Add);
            (0..tile.out.nrows()).for_each(|row| add(row_mut(&mut tile.out, row), bias));
        }
    }
}

fn finish(op: &Forward<'_>, mut tile: Tile<'_>) {
    match (op.finish, tile.side) {
        (Finish::Activate { kernel, .. }, Some(mut slopes)) => {
            for row in 0..slopes.nrows() {
                (kernel.apply)(row_mut(&mut tile.out, row), row_mut(&mut slopes, row));
            }
        }
        (_, Some(slopes)) => scale_rows(tile.out, slopes.view()),
        (_, None) => {}
    }
}

/// Fills `to` with the listed rows' columns from `first`.
fn gather(from: Gather<'_>, first: usize, to: ArrayViewMut2<'_, f32>) {
    let (table, order): (&HostRows, _) = (from.table.memory(), read(from.order.buffer));
    let order = order.indices(from.order);
    Tile::new(to, None).divide_rows(&|tile| copy_rows(table, &order[tile.row..], first, tile.out));
}

pub(super) fn copy_rows(
    table: &HostRows,
    order: &[u32],
    first: usize,
    mut to: ArrayViewMut2<'_, f32>,
) {
    vectorized(
        #[inline(always)]
        || {
            for (row, &index) in order[..to.nrows()].iter().enumerate() {
                order
                    .get(row + 2)
                    .into_iter()
                    .for_each(|&later| table.prefetch(later as usize, first));
                table.copy_row(index as usize, first, row_mut(&mut to, row));
            }
        },
    );
}

/// A scoring, with its targets at hand.
#[derive(Clone, Copy)]
pub(super) struct Scorer<'a> {
    pub scoring: &'a Scoring<'a>,
    pub targets: &'a [f32],
}

impl Scorer<'_> {
    /// Takes padded rows of `cols` scores.
    pub fn score(self, scores: &mut [f32], cols: usize, order: &[u32], losses: &mut [f32]) {
        let &Scoring { kernel, target_width, scale, .. } = self.scoring;
        for ((scores, loss), &row) in scores.chunks_mut(padded(cols)).zip(losses).zip(order) {
            let scores = &mut scores[..cols];
            let target = &self.targets[row as usize * target_width..][..target_width];
            let (weight, wanted) = target.split_last().expect("a target ends with its weight");
            let finite = scores.iter().all(|score| score.is_finite());
            let value = (kernel.row_loss)(scores, wanted, scale * weight, kernel.shape);
            *loss = if finite { *loss + weight * value } else { f32::INFINITY };
        }
    }
}

pub(super) fn loss(op: &Loss<'_>) {
    let Loss { scores: shape, scoring } = op;
    let (mut scores, mut losses) = (write(shape.buffer), write(scoring.losses.buffer));
    let (targets, order) = (read(scoring.targets), read(scoring.order.buffer));
    let scores = &mut scores[shape.start..][..shape.rows * shape.stride];
    let (losses, order) = (&mut losses[scoring.losses.range()], order.indices(scoring.order));
    let scorer = Scorer { scoring, targets: &targets };
    // An exponential costs about what streaming four values does.
    let block = (STREAMED / 4).div_ceil(shape.cols);
    if shape.rows < 2 * block {
        return scorer.score(scores, shape.cols, order, losses);
    }
    let rows = order.par_chunks(block).zip(losses.par_chunks_mut(block));
    (scores.par_chunks_mut(block * shape.stride).zip(rows))
        .for_each(|(scores, (order, losses))| scorer.score(scores, shape.cols, order, losses));
}

pub(super) fn bend(op: &Bend<'_>) {
    let (scores, mut tangents) = (read(op.scores.buffer), write(op.tangents.buffer));
    let (targets, order) = (read(op.targets), read(op.order.buffer));
    let (scores, mut tangents) = (scores.view(op.scores), tangents.view_mut(op.tangents));
    for (index, (scores, &row)) in scores.outer_iter().zip(order.indices(op.order)).enumerate() {
        let target = &targets[row as usize * op.target_width..][..op.target_width];
        let (weight, wanted) = target.split_last().expect("a target ends with its weight");
        let (moves, scores) = (row_mut(&mut tangents, index), scores.to_slice().expect("one row"));
        (op.kernel.row_bend)(moves, scores, wanted, op.scale * weight, op.kernel.shape);
    }
}

pub(super) fn input_gradient(op: &InputGradient<'_>) {
    let (deltas, weights) = (read(op.deltas.buffer), read(op.weights.buffer));
    let (deltas, weights) = (deltas.view(op.deltas), weights.view(op.weights));
    let (mut output, mut slopes) = (write(op.output.buffer), op.slopes.map(write));
    let slopes = slopes.as_mut().map(|slopes| slopes.view_mut(op.output));
    Tile::new(output.view_mut(op.output), slopes).divide(deltas.ncols(), &|mut tile| {
        tile.multiply(deltas, weights.t(), Ending::adding(op.accumulate));
        if let Some(slopes) = tile.side {
            scale_rows(tile.out, slopes.view());
        }
    });
}

fn scale_rows(mut values: ArrayViewMut2<'_, f32>, by: ArrayView2<'_, f32>) {
    vectorized(
        #[inline(always)]
        || {
            for (row, by) in by.outer_iter().enumerate() {
                scale(row_mut(&mut values, row), by.to_slice().expect("rows are contiguous"));
            }
        },
    );
}

#[inline(always)]
fn scale(values: &mut [f32], by: &[f32]) {
    for (value, by) in values.iter_mut().zip(by) {
        *value *= by;
    }
}

pub(super) fn weight_gradient(op: &WeightGradient<'_>) {
    let (input, deltas) = (read(op.input.buffer), read(op.deltas.buffer));
    let (input, deltas) = (input.view(op.input), deltas.view(op.deltas));
    let mut gradient = write(op.gradient.buffer);
    layer_gradient(gradient.view_mut(op.gradient), deltas, op.accumulate, |weights| {
        Tile::new(weights, None).divide(input.nrows(), &|mut tile| {
            tile.multiply(input.t(), deltas, Ending::adding(op.accumulate))
        });
    });
}

/// Sums the deltas into the last row of `gradient`, the bias's, and gives the others to `product`.
pub(super) fn layer_gradient(
    gradient: ArrayViewMut2<'_, f32>,
    deltas: ArrayView2<'_, f32>,
    accumulate: bool,
    product: impl FnOnce(ArrayViewMut2<'_, f32>),
) {
    let inputs = gradient.nrows() - 1;
    let (weights, mut bias) = gradient.split_at(Axis(0), inputs);
    product(weights);
    let bias = row_mut(&mut bias, 0);
    if !accumulate {
        bias.fill(0.0);
    }
    vectorized(
        #[inline(always)]
        || {
            // Sums of blocks of rows round less than one long sum, and stay in registers.
            for rows in deltas.axis_chunks_iter(Axis(0), 128) {
                for (first, bias) in (0..).step_by(STRIP).zip(bias.chunks_mut(STRIP)) {
                    let mut part = [0.0; STRIP];
                    let rows = rows
                        .outer_iter()
                        .map(|row| &row.to_slice().expect("rows are contiguous")[first..]);
                    if bias.len() == STRIP {
                        let mut whole = [0.0; STRIP];
                        for row in rows {
                            add(&mut whole, &row[..STRIP]);
                        }
                        part = whole;
                    } else {
                        for row in rows {
                            add(&mut part, row);
                        }
                    }
                    add(bias, &part);
                }
            }
        },
    );
}
