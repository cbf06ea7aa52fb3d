//! The formulas of the convex solvers: losses on margins, maps over vectors, and logic on scalars.
//!
//! Each is a WGSL file and a Rust twin with the same names. The layers above define them.

use super::op::{ProxParams, TrialSums, workspace};
use super::{Hyperparameters, Source, Sums, Vectors, cpu, math};

/// A formula's [`Hyperparameters`], as raw words.
#[derive(Clone, Copy)]
pub(crate) struct Hyper {
    pub(super) words: [f32; 8],
    /// The number of words in the shader's struct.
    pub(super) len: usize,
}

impl Hyper {
    fn new<H: Hyperparameters>(hyper: H) -> Self {
        let mut words = [0.0; 8];
        bytemuck::bytes_of_mut(&mut words)[..size_of::<H>()]
            .copy_from_slice(bytemuck::bytes_of(&hyper));
        Self { words, len: (size_of::<H>() / 4).max(1) }
    }

    pub(super) fn get<H: Hyperparameters>(&self) -> H {
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&self.words)[..size_of::<H>()])
    }
}

/// One margin's term of a loss, with its first and second derivatives.
#[derive(Clone, Copy)]
pub(crate) struct LossTerms {
    pub loss: f32,
    pub derivative: f32,
    pub curvature: f32,
}

/// The parameters of a linear model's loss.
#[derive(Clone, Copy)]
pub(crate) struct LossParams {
    /// The width over which a corner is rounded.
    pub gamma: f32,
    /// The bound on the size of the derivative: δ in a regression loss, or the quantile.
    pub cap: f32,
}

impl LossParams {
    /// For a loss that has no parameters.
    pub const NONE: Self = Self { gamma: 1.0, cap: 1.0 };
}

/// What the softmax needs to know of a whole row. Each exponential is of a margin less `max_margin`.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowSummary {
    pub max_margin: f32,
    /// The sum of the exponentials of all classes but the label's.
    pub other_exp_sum: f32,
    pub exp_sum: f32,
}

/// A linear model's loss on a row's margins: the twin of `shaders/loss/margin_terms.wgsl`. Every function must be
/// `#[inline(always)]`, to vectorise.
pub(crate) trait MarginFormula {
    const SOURCES: &'static [Source];
    /// Whether a row's margins act together, as in the softmax. [`LossTerms::curvature`] is then the class's
    /// probability.
    const COUPLED: bool = false;

    #[inline(always)]
    fn summarize(_margins: impl Iterator<Item = f32> + Clone, _label: f32) -> RowSummary {
        RowSummary::default()
    }

    /// The terms of class `k`, whose margin is `z`.
    fn loss_terms(
        z: f32,
        k: usize,
        label: f32,
        summary: RowSummary,
        params: LossParams,
    ) -> LossTerms;
    /// SDCA's step from the dual variable `alpha`: the a that solves a = loss′(z − q·(a − alpha)).
    fn dual_step(_z: f32, _label: f32, _alpha: f32, _q: f32, _params: LossParams) -> f32 {
        unreachable!("no solver that takes this loss has dual steps")
    }
}

/// A [`MarginFormula`] with its parameters, for either backend.
#[derive(Clone, Copy)]
pub(crate) struct MarginKernel {
    pub(super) sources: &'static [Source],
    pub(super) params: LossParams,
    pub(super) loss_derivatives: cpu::LossDerivativesFn,
    pub(super) margin_loss: cpu::MarginLossFn,
}

impl MarginKernel {
    pub fn new<F: MarginFormula>(params: LossParams) -> Self {
        Self {
            sources: F::SOURCES,
            params,
            loss_derivatives: cpu::loss_derivatives::<F>,
            margin_loss: cpu::margin_loss_chunk::<F>,
        }
    }

    /// A loss that has a corner, with that rounded over a width `gamma`.
    pub fn rounded(self, gamma: f32) -> Self {
        Self { params: LossParams { gamma, ..self.params }, ..self }
    }
}

/// What a map's formula can use besides its vectors. The twin of `shaders/common/prox.wgsl`.
#[derive(Clone, Copy)]
pub(crate) struct MapContext<'a> {
    pub scalars: &'a [f32; workspace::ARRAY_SLOTS],
    /// The penalty at this index.
    pub penalty: ProxParams,
    /// A group is mapped twice: first to add up its squares, and then with its radius over its norm. A formula may take
    /// two proximal steps, and each has an entry here.
    pub(super) group_squares: [f32; 2],
    pub(super) group_shrinkage: [f32; 2],
}

/// The result of a proximal step.
pub(crate) struct ProxStep {
    pub x: f32,
    /// The new x less the old, without the cancellation of that difference.
    pub change: f32,
}

/// The result of a projection onto a ball.
pub(crate) struct Projection {
    pub x: f32,
    /// The projection's derivative or, outside a group's ball, a bound on it.
    pub derivative: f32,
}

impl MapContext<'_> {
    #[inline(always)]
    pub fn scalar(&self, slot: u32) -> f32 {
        self.scalars[slot as usize % workspace::ARRAY_SLOTS]
    }

    /// The proximal gradient step from `x`.
    #[inline(always)]
    pub fn prox(&mut self, x: f32, gradient: f32, step_size: f32) -> ProxStep {
        self.numbered_prox(0, x, gradient, step_size)
    }

    /// The second proximal gradient step of a formula that takes two.
    #[inline(always)]
    pub fn second_prox(&mut self, x: f32, gradient: f32, step_size: f32) -> ProxStep {
        self.numbered_prox(1, x, gradient, step_size)
    }

    #[inline(always)]
    fn numbered_prox(&mut self, number: usize, x: f32, gradient: f32, step_size: f32) -> ProxStep {
        let ProxParams { l2, l1, low, high, .. } = self.penalty;
        let stepped = x - step_size * gradient;
        let clipped = math::clip(stepped, step_size * l1);
        let thresholded = stepped - clipped;
        self.group_squares[number] += thresholded * thresholded;
        let shrinkage = step_size * self.group_shrinkage[number];
        let change =
            -(step_size * gradient + clipped + shrinkage * thresholded + step_size * l2 * x)
                / (1.0 + step_size * l2);
        let is_zero = (thresholded == 0.0) | (shrinkage >= 1.0);
        let unbounded = if is_zero { 0.0 } else { x + change };
        let next = if unbounded < low { low } else { unbounded };
        let next = if next > high { high } else { next };
        ProxStep { x: next, change: if is_zero | (next != unbounded) { next - x } else { change } }
    }

    /// Projects `x` onto the ball of this radius, over its group or else over this index alone. The radius of the map's
    /// penalty must be 1.
    #[inline(always)]
    pub fn project(&mut self, x: f32, radius: f32) -> Projection {
        self.group_squares[0] += (x / radius) * (x / radius);
        let shrinkage = self.group_shrinkage[0];
        if shrinkage > 0.0 {
            let factor = shrinkage.min(1.0);
            return Projection { x: factor * x, derivative: factor };
        }
        Projection { x: math::clip(x, radius), derivative: f32::from(x.abs() < radius) }
    }
}

/// A formula that is applied at each index of some vectors. Its shader defines
/// `fn apply(v: ptr<function, Vectors>, h: Hyper) -> Sums`.
pub(crate) trait MapFormula: Hyperparameters {
    /// Its shader file, and any slots or constants that the file needs.
    const SOURCES: &'static [Source];
    type Vectors: Vectors;
    type Sums: Sums;

    /// Must be `#[inline(always)]` and free of branches, to vectorise.
    fn apply(&self, v: &mut Self::Vectors, context: &mut MapContext<'_>) -> Self::Sums;
}

/// What a GPU needs to compile a [`MapFormula`].
pub(super) struct MapShader {
    pub declarations: [Source; 4],
    pub sources: &'static [Source],
    pub bindings: &'static [(&'static str, usize)],
    pub written: u32,
}

/// A [`MapFormula`] with its hyperparameters, for either backend.
#[derive(Clone, Copy)]
pub(crate) struct MapKernel {
    pub(super) shader: &'static MapShader,
    pub(super) hyper: Hyper,
    pub(super) run: cpu::RunMap,
}

impl<F: MapFormula> From<F> for MapKernel {
    fn from(formula: F) -> Self {
        let shader = &const {
            MapShader {
                declarations: [F::WGSL, F::Vectors::WGSL, F::Sums::WGSL, F::Sums::FORMULA_WGSL],
                sources: F::SOURCES,
                bindings: F::Vectors::BINDINGS,
                written: F::Vectors::WRITTEN,
            }
        };
        Self { shader, hyper: Hyper::new(formula), run: cpu::run_map::<F> }
    }
}

/// Logic on a workspace's scalars, such as a line search's choice of its next trial. Its shader defines
/// `fn update(sums: Sums, trial: TrialSums, h: Hyper)`.
pub(crate) trait ScalarFormula: Hyperparameters {
    /// Its shader file, and any slots or constants that the file needs.
    const SOURCES: &'static [Source];
    /// The sums of the map that ran before it.
    type Sums: Sums;

    fn update(&self, sums: Self::Sums, trial: TrialSums, scalars: &mut [f32]);
}

/// A [`ScalarFormula`] with its hyperparameters, for either backend.
#[derive(Clone, Copy)]
pub(crate) struct ScalarKernel {
    pub(super) declarations: [Source; 3],
    pub(super) sources: &'static [Source],
    pub(super) hyper: Hyper,
    pub(super) run: fn(&Hyper, sums: [f32; 4], trial: TrialSums, scalars: &mut [f32]),
}

impl<F: ScalarFormula> From<F> for ScalarKernel {
    fn from(formula: F) -> Self {
        Self {
            declarations: [F::WGSL, F::Sums::WGSL, F::Sums::FORMULA_WGSL],
            sources: F::SOURCES,
            hyper: Hyper::new(formula),
            run: |hyper, sums, trial, scalars| {
                hyper.get::<F>().update(F::Sums::unpack(sums), trial, scalars)
            },
        }
    }
}
