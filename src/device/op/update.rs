//! One optimizer step over any number of tensors.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::{Shape, StateSlice, Statistics, StatisticsRegion};
use crate::counts::times;
use crate::device::{Buffer, DType, RuleKernel, Span};

/// One optimizer step. It applies, in this order: `gradient_scale` and the loss scale, `clip_value`, the
/// guard's clipping by norm, weight decay, the rule, the noise and the average.
pub(crate) struct Update<'a, 't> {
    pub decay_mode: DecayMode,
    pub gradient_scale: f32,
    pub clip_value: Option<f32>,
    pub guard: Option<GradientGuard<'a>>,
    /// The seed of the Gaussian noise that is added to the values. A draw depends only on the seed,
    /// the tensor's position and step count, and the value's index.
    pub noise_seed: Option<u32>,
    pub average: Option<Averaging>,
    /// Whether gradients are left zero, even in hidden rows and skipped steps.
    pub zero_gradients: bool,
    /// Partial gradients whose sum replaces the end of the gradient. There must then be one tensor,
    /// which fills its buffers.
    pub parts: Option<&'a super::PartialGradients>,
    /// The tensors to step. Each has at least one value.
    pub tensors: &'a mut [Tensor<'t>],
}

/// How weight decay is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecayMode {
    /// g += weight_decay · x.
    Coupled,
    /// x *= 1 − lr · weight_decay.
    Decoupled,
    /// The rule's formula applies it.
    InRule,
}

/// Weight decay in a form that needs no branch: g += `coupled_decay` · x, and x *= `decay_factor`.
#[derive(Clone, Copy, Default)]
pub(crate) struct DecayTerms {
    pub coupled_decay: f32,
    pub decay_factor: f32,
}

impl DecayMode {
    pub fn terms(self, lr: f32, weight_decay: f32) -> DecayTerms {
        let (coupled_decay, decay_factor) = match self {
            Self::Coupled => (weight_decay, 1.0),
            Self::Decoupled => (0.0, 1.0 - lr * weight_decay),
            Self::InRule => (0.0, 1.0),
        };
        DecayTerms { coupled_decay, decay_factor }
    }
}

/// A pass over all visible gradients before any is applied, to clip by their norm or to skip a step
/// in which one is not finite.
#[derive(Clone, Copy)]
pub(crate) struct GradientGuard<'a> {
    pub max_norm: Option<f32>,
    pub skip_non_finite: bool,
    /// The finite steps in a row after which the loss scale doubles, if there is one. Any other step halves it.
    pub growth_interval: Option<u32>,
    /// Scratch for partial sums: [`WORDS_PER_CHUNK`](Self::WORDS_PER_CHUNK) for each chunk of each
    /// tensor.
    pub partials: &'a Buffer,
    /// Holds one [`GuardResult`].
    pub result: &'a Buffer,
}

impl GradientGuard<'_> {
    pub const WORDS_PER_CHUNK: usize = 4;
    /// The limits of the loss scale, from which it can always recover.
    pub const MIN_LOSS_SCALE: f32 = 1.0 / Self::MAX_LOSS_SCALE;
    pub const MAX_LOSS_SCALE: f32 = (1_u64 << 32) as f32;
}

/// What a [`GradientGuard`] found in the latest step.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct GuardResult {
    /// The factor by which clipping by norm multiplies the gradients.
    pub clip_factor: f32,
    /// The gradient norm before clipping by norm.
    pub norm: f32,
    /// 1 if this step is skipped, else 0.
    pub skip: u32,
    /// The number of steps skipped so far.
    pub skipped_steps: u32,
    /// The loss scale of the next step, or zero if there is none.
    pub loss_scale: f32,
    /// The loss scale of this step, or zero.
    pub last_loss_scale: f32,
    /// The number of steps since the loss scale last changed.
    pub finite_steps: u32,
    pub unused: u32,
}

impl GuardResult {
    pub const WORDS: usize = size_of::<Self>() / 4;
}

/// A running mean of the values, stored in the state array after the rule's moments.
#[derive(Clone, Copy)]
pub(crate) struct Averaging {
    /// Up to this step the mean is the latest value.
    pub after: u32,
    /// The weight of each new value, or zero for equal weights.
    pub weight: f32,
    /// What is averaged is the value plus this multiple of its first moment.
    pub offset: f32,
}

/// One parameter's operands, state and settings in an [`Update`].
pub(crate) struct Tensor<'a> {
    pub rule: &'a RuleKernel,
    pub operands: Operands<'a, u16>,
    pub shape: Shape,
    pub dtypes: DTypes,
    /// The state of the values, in their order.
    pub slices: &'a [StateSlice],
    /// Where the rule's statistics lie, if the backend keeps any in a buffer.
    pub statistics: Option<&'a StatisticsRegion>,
    pub lr: f32,
    /// Unless this is empty, the values are rows of its length, and each column's step is multiplied by its entry.
    pub column_scales: &'a [f32],
    pub weight_decay: f32,
    /// The parameter's position among the optimizer's, which keys its noise.
    pub position: u32,
    /// The standard deviation of the noise.
    pub noise_std: f32,
}

impl Tensor<'_> {
    pub(super) fn estimated_flops(&self) -> u64 {
        let per_value = match self.rule.statistics {
            Statistics::None => 56,
            Statistics::Norms | Statistics::FactoredVariance(_) => 88,
            Statistics::Orthogonalization(iteration) => {
                88 + 6 * iteration.steps * self.shape.sides().0
            }
        };
        times([per_value, self.shape.len()])
    }
}

/// The number types of a parameter's operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DTypes {
    pub values: DType,
    pub gradient: DType,
}

/// A parameter's values and gradient, and an optional mask of the rows to step.
///
/// An [`Update`] takes host slices of any type as 16-bit halves.
pub(crate) enum Operands<'a, T = f32> {
    /// Ranges of device buffers. On a GPU they may share buffers and start anywhere. The mask has a
    /// `u32` for each row, zero for a hidden one.
    Device { values: Span<'a>, gradient: Span<'a>, mask: Option<Span<'a>> },
    /// Host slices, which only the CPU backend takes.
    Host { values: &'a mut [T], gradient: HostGradient<'a, T>, mask: Option<&'a [bool]> },
}

/// A gradient in host memory. Only an exclusive one can be zeroed.
pub(crate) enum HostGradient<'a, T = f32> {
    Shared(&'a [T]),
    Exclusive(&'a mut [T]),
}

impl<T> HostGradient<'_, T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::Shared(gradient) => gradient,
            Self::Exclusive(gradient) => gradient,
        }
    }

    pub fn reborrow(&mut self) -> HostGradient<'_, T> {
        match self {
            Self::Shared(gradient) => HostGradient::Shared(gradient),
            Self::Exclusive(gradient) => HostGradient::Exclusive(gradient),
        }
    }
}

impl<T> Operands<'_, T> {
    pub fn mask_len(&self) -> Option<usize> {
        match self {
            Self::Device { mask, .. } => mask.map(|mask| mask.len),
            Self::Host { mask, .. } => mask.map(<[bool]>::len),
        }
    }
}

impl<'a> Operands<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Device { values, .. } => values.len,
            Self::Host { values, .. } => values.len(),
        }
    }

    pub fn into_halves(self) -> Operands<'a, u16> {
        match self {
            Self::Device { values, gradient, mask } => Operands::Device { values, gradient, mask },
            Self::Host { values, gradient, mask } => {
                let gradient = match gradient {
                    HostGradient::Shared(all) => HostGradient::Shared(cast_slice(all)),
                    HostGradient::Exclusive(all) => HostGradient::Exclusive(cast_slice_mut(all)),
                };
                Operands::Host { values: cast_slice_mut(values), gradient, mask }
            }
        }
    }
}
