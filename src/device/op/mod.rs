//! The operations that every backend runs.
//!
//! Unless an operation says otherwise, its operands lie in different buffers.

mod async_steps;
mod composite;
mod dense;
mod dual;
mod encoding;
mod fused;
mod linear;
mod select_columns;
mod state;
mod statistics;
mod update;
mod vector;

pub(crate) use async_steps::*;
pub(crate) use composite::*;
pub(crate) use dense::*;
pub(crate) use dual::*;
pub(crate) use encoding::*;
pub(crate) use fused::*;
pub(crate) use linear::*;
pub(crate) use select_columns::*;
pub(crate) use state::*;
pub(crate) use statistics::*;
pub(crate) use update::*;
pub(crate) use vector::*;

use std::ops::Range;

use super::Span;
use crate::counts::times;

pub(crate) enum Op<'a, 't> {
    Clear(Span<'a>),
    Copy {
        from: Span<'a>,
        to: Span<'a>,
    },
    /// `to += from`, then `from = 0`.
    Drain {
        from: Span<'a>,
        to: Span<'a>,
    },
    SelectRows(SelectRows<'a>),
    Forward(Forward<'a>),
    Loss(Loss<'a>),
    LossHessianProduct(LossHessianProduct<'a>),
    InputGradient(InputGradient<'a>),
    WeightGradient(WeightGradient<'a>),
    StoreOutputs(StoreOutputs<'a>),
    Fused(Fused<'a>),
    FusedInference(FusedInference<'a>),
    Encode(Encode<'a>),
    EncodingInputGradient(EncodingInputGradient<'a>),
    GridGradient(GridGradient<'a>),
    GridUpdate(GridUpdate<'a>),
    Update(Update<'a, 't>),
    MatVec(MatVec<'a>),
    MatTVec(MatTVec<'a>),
    Transpose(Transpose<'a>),
    SelectColumns(SelectColumns<'a>),
    DerivativeTotals(DerivativeTotals<'a>),
    Balance(Balance<'a>),
    MarginLoss(MarginLoss<'a>),
    Map(Map<'a>),
    ScalarOp(ScalarOp<'a>),
    Spin(Spin<'a>),
    Pass(Pass<'a>),
    Steps(Steps<'a>),
    AsyncSteps(AsyncSteps<'a>),
}

/// Row `i` of a new matrix, which starts as zeros, becomes row `rows[i]` of an old one if it has such a row. Either
/// matrix may span several buffers: one operation moves the values that lie in `from` and belong in `to`.
pub(crate) struct SelectRows<'a> {
    pub from: Span<'a>,
    /// The indices of `from`'s values in the old matrix.
    pub from_values: Range<usize>,
    /// The number of rows in the old matrix.
    pub from_rows: usize,
    pub to: Span<'a>,
    /// The indices of `to`'s values in the new matrix.
    pub to_values: Range<usize>,
    /// The old row for each row that `to` touches. Without it, each row keeps its place.
    pub rows: Option<Span<'a>>,
    pub width: usize,
    /// The number of 16-bit halves in one value.
    pub halves: usize,
}

/// A benchmark of arithmetic alone. It replaces each value by `FACTOR · value + ADDEND`, `rounds` times, which is a
/// multiple of four.
pub(crate) struct Spin<'a> {
    /// Its length is a multiple of [`BLOCK`](Self::BLOCK).
    pub values: &'a super::Buffer,
    pub rounds: usize,
}

impl Spin<'_> {
    pub const BLOCK: usize = 192;
    pub const FACTOR: f32 = 0.875;
    pub const ADDEND: f32 = 0.125;
}

impl Op<'_, '_> {
    /// The operation's name in a profile.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Clear(_) => "clear",
            Self::Copy { .. } => "copy",
            Self::Drain { .. } => "drain",
            Self::SelectRows(_) => "select rows",
            Self::Forward(_) => "forward",
            Self::Loss(_) => "loss",
            Self::LossHessianProduct(_) => "curvature",
            Self::InputGradient(_) => "input gradient",
            Self::WeightGradient(_) => "weight gradient",
            Self::StoreOutputs(_) => "outputs",
            Self::Fused(_) => "fused layers",
            Self::FusedInference(_) => "fused inference",
            Self::Encode(_) => "encode",
            Self::EncodingInputGradient(_) => "gradient of the inputs",
            Self::GridGradient(_) => "grid gradient",
            Self::GridUpdate(_) => "grid update",
            Self::Update(_) => "update",
            Self::MatVec(_) => "row products",
            Self::MatTVec(_) => "column sums",
            Self::Transpose(_) => "transpose",
            Self::SelectColumns(_) => "select columns",
            Self::DerivativeTotals(_) => "derivative totals",
            Self::Balance(_) => "balance",
            Self::MarginLoss(_) => "margin loss",
            Self::Map(_) => "map",
            Self::ScalarOp(_) => "scalar",
            Self::Spin(_) => "multiply-adds",
            Self::Pass(_) => "pass",
            Self::Steps(_) => "steps",
            Self::AsyncSteps(_) => "asynchronous steps",
        }
    }

    /// The operation as a composite, if it is one.
    pub fn as_composite(&self) -> Option<Composite<'_>> {
        match self {
            Self::Pass(op) => Some(Composite::Pass(op)),
            Self::Steps(op) => Some(Composite::Steps(op)),
            Self::Clear(_)
            | Self::Copy { .. }
            | Self::Drain { .. }
            | Self::SelectRows(_)
            | Self::Forward(_)
            | Self::Loss(_)
            | Self::LossHessianProduct(_)
            | Self::InputGradient(_)
            | Self::WeightGradient(_)
            | Self::Fused(_)
            | Self::StoreOutputs(_)
            | Self::FusedInference(_)
            | Self::Encode(_)
            | Self::EncodingInputGradient(_)
            | Self::GridGradient(_)
            | Self::GridUpdate(_)
            | Self::Update(_)
            | Self::MatVec(_)
            | Self::MatTVec(_)
            | Self::Transpose(_)
            | Self::SelectColumns(_)
            | Self::DerivativeTotals(_)
            | Self::Balance(_)
            | Self::MarginLoss(_)
            | Self::Map(_)
            | Self::ScalarOp(_)
            | Self::Spin(_)
            | Self::AsyncSteps(_) => None,
        }
    }

    /// The fewest dispatches that it takes, and an estimate of the 32-bit words that their arguments take.
    pub fn dispatches_and_argument_words(&self) -> (usize, usize) {
        if let Self::AsyncSteps(op) = self {
            return (1, 128 * op.steps_per_worker().div_ceil(8));
        }
        match self.as_composite() {
            Some(Composite::Steps(op)) => {
                let runs = op.shard_runs().count();
                (runs, 16 * op.blocks.len() + 128 * runs)
            }
            Some(Composite::Pass(_)) | None => (1, 128),
        }
    }

    /// A rough cost in floating-point operations, with a word of memory traffic counted as eight.
    pub fn estimated_flops(&self) -> u64 {
        let product_flops =
            |rows: usize, weights: &super::Matrix<'_>| times([2, rows, weights.rows, weights.cols]);
        match self {
            Self::Clear(to) | Self::Copy { to, .. } | Self::Drain { to, .. } => times([16, to.len]),
            Self::SelectRows(op) => times([24, op.to.len]),
            Self::Forward(op) => product_flops(op.input.rows, &op.weights),
            Self::Loss(Loss { scores, .. })
            | Self::LossHessianProduct(LossHessianProduct { scores, .. }) => {
                times([40, scores.rows, scores.cols])
            }
            Self::InputGradient(op) => product_flops(op.deltas.rows, &op.weights),
            Self::WeightGradient(op) => product_flops(op.deltas.rows, &op.gradient),
            Self::Fused(op) => times([6, op.loss.order.len, op.partials.len]),
            Self::StoreOutputs(op) => times([16, op.to.len]),
            Self::FusedInference(op) => {
                op.layers.iter().map(|layer| times([2, op.rows, layer.inputs, layer.units])).sum()
            }
            Self::Encode(Encode { input, .. })
            | Self::EncodingInputGradient(EncodingInputGradient {
                from: FeatureDeltas { input, .. },
                ..
            })
            | Self::GridGradient(GridGradient { from: FeatureDeltas { input, .. }, .. }) => {
                input.estimated_flops()
            }
            Self::GridUpdate(op) => times([8, op.entries.len]),
            Self::Update(op) => op.tensors.iter().map(Tensor::estimated_flops).sum(),
            Self::MatVec(op) => times([8, op.out.len, op.shard.mean_row_len()]),
            Self::MatTVec(op) => {
                let row_len = op.shards[0].mean_row_len();
                times([8, op.coefficients.len, row_len, if op.gram { row_len } else { 1 }])
            }
            Self::Transpose(op) => times([100, op.shard.entries.len()]),
            Self::SelectColumns(op) => times([24, op.shard.stored_values(op.rows.len())]),
            Self::DerivativeTotals(DerivativeTotals { derivatives, .. })
            | Self::Balance(Balance { derivatives, .. }) => times([16, derivatives.len()]),
            Self::MarginLoss(op) => times([60, op.z.len]),
            Self::Map(op) => match op.domain {
                MapDomain::Columns { max_count } => times([60, op.classes, max_count]),
                MapDomain::All | MapDomain::Groups { .. } => {
                    times([60, op.len()])
                        + times([24, op.classes, op.operator.map_or(0, |a| a.entries)])
                }
            },
            Self::ScalarOp(_) => 0,
            Self::Spin(op) => times([2, op.values.len(), op.rounds]),
            Self::Pass(op) => times([10, op.products.len, op.mat_t_vec.shards[0].mean_row_len()]),
            // One workgroup takes microseconds over a step, however small.
            Self::Steps(op) => times([op.blocks.len(), op.values_per_step().max(1 << 11), 1 << 10]),
            Self::AsyncSteps(op) => times([
                op.steps_per_worker(),
                op.shard.stored_values(op.overlap).max(1 << 11),
                1 << 10,
            ]),
        }
    }
}
