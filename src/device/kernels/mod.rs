//! Lowers operations to shader launches. Nothing here knows wgpu, so one copy serves every wgpu
//! version, and every launch can be inspected without a device.

#[macro_use]
mod table;

mod async_steps;
mod dense;
mod dual;
mod encoding;
mod fused;
mod gram;
#[cfg(test)]
mod hazards;
mod launch;
mod linear;
mod mat_t_vec;
mod moves;
mod pass;
mod product;
mod select_columns;
pub(super) mod self_tests;
mod shader;
mod sparse_mat_t_vec;
mod steps;
mod target;
#[cfg(test)]
mod tests;
mod tiles;
mod update;
mod vector;

pub(super) use launch::{Binding, Launch};
pub(super) use moves::binding_probe;
pub(super) use shader::Shader;
pub(super) use target::{Coherence, CooperativeMatrices, DeviceCapabilities, FastPath, Target};
pub(crate) use tiles::{Tiles, TunableParameter};

use super::Span;
use super::op::{Composite, Op, Pass};
use crate::Result;

/// The workgroups in a row of the grid. See `shaders/common/grid.wgsl`.
const GRID_WIDTH: usize = 1 << 15;
/// The threads in a workgroup of those kernels whose size does not come from [`Tiles`].
const THREADS: usize = 256;
/// Binding offsets are multiples of this many words, which suits every device.
pub(super) const ALIGNMENT: usize = 64;
/// The words that a kernel's arguments may take.
pub(super) const ARGS_WORDS: usize = 32;

/// What the GPU does for an operation.
pub(super) enum Command<'a> {
    Launch(Launch<'a>),
    Clear(Span<'a>),
    Copy { from: Span<'a>, to: Span<'a> },
}

/// Whether a composite operation can be lowered as it is. One that cannot must be expanded first.
pub(super) fn fuses(op: Composite<'_>, target: Target) -> bool {
    match op {
        Composite::Pass(op) => {
            Pass::fits_workgroup(&op.mat_t_vec.shards[0], op.mat_t_vec.classes())
        }
        Composite::Steps(op) => steps::can_fuse(op, target),
    }
}

pub(super) fn lower<'a>(op: &'a Op<'_, '_>, target: Target) -> Result<Vec<Command<'a>>> {
    let launches = match op {
        Op::Clear(span) => return Ok(vec![Command::Clear(*span)]),
        Op::Copy { from, to } => return Ok(vec![Command::Copy { from: *from, to: *to }]),
        Op::Drain { from, to } => vec![moves::drain(*from, *to)],
        Op::SelectRows(op) => vec![moves::select_rows(op)],
        Op::Forward(op) => dense::forward(op, target),
        Op::LossHessianProduct(op) => vec![dense::loss_hessian_product(op)],
        Op::Loss(op) => vec![dense::loss(op.scores, &op.loss, target)],
        Op::InputGradient(op) => dense::input_gradient(op, target),
        Op::WeightGradient(op) => dense::weight_gradient(op, target),
        Op::Fused(op) => fused::fused(op, target),
        Op::FusedInference(op) => vec![fused::inference(op, target)],
        Op::StoreOutputs(op) => vec![dense::store_outputs(op, target)],
        Op::Encode(op) => vec![encoding::encode(op, target)],
        Op::EncodingInputGradient(op) => vec![encoding::input_gradient(op, target)],
        Op::GridGradient(op) => vec![encoding::grid_gradient(op, target)],
        Op::GridUpdate(op) => vec![encoding::grid_update(op)],
        Op::Update(op) => update::update(op, target)?,
        Op::MatVec(op) => linear::mat_vec(op, target),
        Op::MatTVec(op) => match op.shards[0].sparse {
            Some(_) => sparse_mat_t_vec::mat_t_vec(op, target),
            None if op.gram => gram::gram(op, target),
            None => mat_t_vec::dense(op, target),
        },
        Op::Transpose(op) => vec![sparse_mat_t_vec::transpose(op)],
        Op::SelectColumns(op) => select_columns::select_columns(op),
        Op::DerivativeTotals(op) => dual::derivative_totals(op, target),
        Op::Balance(op) => vec![dual::balance(op, target)],
        Op::MarginLoss(op) => vec![linear::margin_loss(op, target)],
        Op::Map(op) => vec![vector::map(op, target)],
        Op::ScalarOp(op) => vec![vector::scalar(op, target)],
        Op::Spin(op) => vec![moves::spin(op)],
        Op::Pass(op) => pass::pass(op, target),
        Op::Steps(op) => steps::steps(op, target),
        Op::AsyncSteps(op) => async_steps::async_steps(op, target),
    };
    Ok(launches.into_iter().map(Command::Launch).collect())
}
