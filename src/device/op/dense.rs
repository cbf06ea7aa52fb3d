//! The operations of a fully connected layer.
//!
//! A layer's weights are a matrix of `inputs + 1` rows by `units` columns, whose last row is the
//! bias. The padding of gradients and deltas is zero and stays so. That of weights, which noise reaches,
//! may hold any finite values.
//!
//! A product's `scratch` lets a GPU split its sum among workgroups.

use crate::device::{ActivationKernel, Buffer, LossKernel, Matrix, Span};

/// The most rows that one dense operation takes.
pub(crate) const MAX_PASS_ROWS: usize = 1 << 15;

/// The most scores that a loss takes from one row. One GPU thread loops over them three times,
/// four at a time, and some drivers stop a thread silently after 65,535 iterations.
pub(crate) const MAX_OUTPUTS: usize = 1 << 16;

/// `output = finish([input, 1] · weights)`.
pub(crate) struct Forward<'a> {
    /// Where given, the input is taken from here, and a copy is left in `input`.
    pub gather: Option<Gather<'a>>,
    pub input: Matrix<'a>,
    pub weights: Matrix<'a>,
    pub output: Matrix<'a>,
    /// Whether the product is added to what `output` holds.
    pub accumulate: bool,
    pub finish: Finish<'a>,
    pub scratch: Option<&'a Buffer>,
}

/// The rows of a table that `order` lists.
#[derive(Clone, Copy)]
pub(crate) struct Gather<'a> {
    pub table: &'a Buffer,
    pub order: Span<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    /// Keeps the sums.
    Scores,
    /// Applies an activation, and leaves its derivative at the same place in `slopes`. A sum
    /// that is not finite passes through unchanged, so that divergence reaches the loss.
    Activate { kernel: ActivationKernel, slopes: &'a Buffer },
    /// Multiplies the sums by the values at the same place here.
    Times(&'a Buffer),
    /// Leaves out the bias, since another product is to be added.
    Later,
    /// Goes on as [`Loss`] does.
    Loss(Scoring<'a>),
}

/// Replaces each row of scores by the derivative of the weighted loss, times `scale`.
pub(crate) struct Loss<'a> {
    pub scores: Matrix<'a>,
    pub scoring: Scoring<'a>,
}

#[derive(Clone, Copy)]
pub(crate) struct Scoring<'a> {
    pub kernel: LossKernel,
    /// Rows of `target_width` values: the class or the wanted outputs, then the row's weight.
    pub targets: &'a Buffer,
    pub target_width: usize,
    /// The row of `targets` for each row of scores.
    pub order: Span<'a>,
    pub scale: f32,
    /// Each row adds its weighted loss to its own slot, or infinity if a score is not finite.
    pub losses: Span<'a>,
}

/// Multiplies each row of `tangents` by the Hessian of the weighted loss at that row of `scores`, times
/// `scale`. The rest is as in a [`Scoring`].
pub(crate) struct Bend<'a> {
    pub kernel: LossKernel,
    pub scores: Matrix<'a>,
    pub tangents: Matrix<'a>,
    pub targets: &'a Buffer,
    pub target_width: usize,
    pub order: Span<'a>,
    pub scale: f32,
}

/// `output = (deltas · weightsᵀ) ⊙ slopes`, leaving out the bias.
pub(crate) struct InputGradient<'a> {
    pub deltas: Matrix<'a>,
    pub weights: Matrix<'a>,
    pub output: Matrix<'a>,
    /// Whether the product is added to what `output` holds.
    pub accumulate: bool,
    /// Laid out as `output`. Absent while more products are to be added.
    pub slopes: Option<&'a Buffer>,
    pub scratch: Option<&'a Buffer>,
}

/// `gradient = gain · [input, 1]ᵀ · deltas`.
pub(crate) struct WeightGradient<'a> {
    pub input: Matrix<'a>,
    pub deltas: Matrix<'a>,
    pub gradient: Matrix<'a>,
    /// Whether the product is added to what `gradient` holds.
    pub accumulate: bool,
    /// Undoes the factor that keeps deltas within `f16`'s range; otherwise 1.
    pub gain: f32,
    pub scratch: Option<&'a Buffer>,
}
