//! What the rest of the crate knows of a solver: what it accepts, its defaults, and its constructors.

use super::Solver;
use super::job::Job;
use crate::device::{Buffer, Curvature, Stream};
use crate::driver::Method;
use crate::linear::{
    LinearObjective, MemoryNeeds, MiniBatchObjective, ProblemData, SmoothnessConstants,
};
use crate::objective::FlatObjective;
use crate::penalty::{Penalty, PenaltyForm};
use crate::{Result, Sampling};

/// A row of the registry of solvers. Two are equal if their names are.
#[derive(Clone, Copy)]
pub(crate) struct SolverSpec {
    pub name: &'static str,
    pub manual: Manual,
    /// Whether it takes a loss that is not smooth.
    pub takes_any_loss: bool,
    /// Whether it takes a loss with a log link, whose curvature has no bound.
    pub takes_log_link: bool,
    /// Whether it takes a linear model with a margin for each class.
    pub takes_softmax: bool,
    pub penalties: Penalties,
    /// Whether its steps rest on an L2 penalty, unless Catalyst gives it one.
    pub needs_ridge: bool,
    /// The optional settings that it takes.
    pub options: &'static [SolverOption],
    /// The default cap on passes over a linear model's data.
    pub epochs: usize,
    /// Whether it can scale each column's step.
    pub is_preconditioned: bool,
    /// Whether it reads the rows in passes, or in batches that lose nothing by coming shard by shard. Its data may then be
    /// streamed, or shared among ranks.
    pub streams: bool,
    pub memory_needs: MemoryNeeds,
    /// Whether as many steps as its batch size run at once, so that its result depends on their timing.
    pub is_asynchronous: bool,
    /// Whether `gradwell compare` runs it by default.
    pub is_compared: bool,
    /// Refuses a linear model that is too large for it.
    pub check_size: fn(&Solver, &ProblemData, &Penalty) -> Result<()>,
    pub linear: OnLinear,
    pub general: OnGeneral,
}

/// A solver's entries in the manual's table.
#[derive(Clone, Copy)]
pub(crate) struct Manual {
    pub source: &'static str,
    pub memory: &'static str,
    pub rate: &'static str,
}

/// The penalties that a solver takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Penalties {
    Ridge,
    ElasticNet,
    /// The elastic net and bounds, whose proximal step takes each weight alone.
    PerWeight,
    /// Any penalty that has a proximal step, with the same strengths for all features.
    Simple,
    /// Any penalty that has a proximal step.
    SimpleWithFactors,
    /// It splits off all but the ridge, and so has no proximal step for bounds.
    Split,
    /// It splits off all but the ridge, which must be a sum of norms.
    SplitNorms,
    /// It splits off any norms, or else takes the proximal step. It needs norms or a loss that is not smooth.
    SimpleOrNorms,
}

impl Penalties {
    pub fn takes(self, form: PenaltyForm) -> bool {
        match form {
            PenaltyForm::Smooth => true,
            PenaltyForm::Threshold => self != Self::Ridge,
            PenaltyForm::GroupShrinkage => {
                !matches!(self, Self::Ridge | Self::ElasticNet | Self::PerWeight)
            }
            PenaltyForm::PerFeature => self == Self::SimpleWithFactors,
            PenaltyForm::Clamp => {
                matches!(
                    self,
                    Self::PerWeight | Self::Simple | Self::SimpleWithFactors | Self::SimpleOrNorms
                )
            }
            PenaltyForm::Norms => {
                matches!(self, Self::Split | Self::SplitNorms | Self::SimpleOrNorms)
            }
            PenaltyForm::Equation => self == Self::Split,
        }
    }
}

/// A setting that only some solvers take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SolverOption {
    Rho,
    LineSearch,
    Snapshot,
    SgdStart,
    Importance,
    Schedule,
    Average,
}

/// A method that is ready to run on a problem of type `P`.
pub(crate) type Boxed<'a, P> = Box<dyn Method<P> + 'a>;

/// Constructs a method, from the starting point `x`.
pub(crate) type NewFullGradient = for<'a> fn(
    &Job<'a>,
    &mut LinearObjective<'a>,
    &mut Stream,
    x: Buffer,
) -> Result<Boxed<'a, LinearObjective<'a>>>;
pub(crate) type NewStochastic = for<'a> fn(
    &Job<'a>,
    &mut MiniBatchObjective<'a>,
    &mut Stream,
    x: Buffer,
) -> Result<Boxed<'a, MiniBatchObjective<'a>>>;
pub(crate) type NewGeneral = for<'a> fn(
    &Solver,
    &mut FlatObjective<'a>,
    &mut Stream,
    x: Buffer,
) -> Result<Boxed<'a, FlatObjective<'a>>>;

/// How a solver runs on a linear model.
#[derive(Clone, Copy)]
pub(crate) enum OnLinear {
    /// Another solver is chosen in its place.
    Auto,
    /// It takes no linear model, for this reason.
    Refused(&'static str),
    FullGradient(NewFullGradient),
    Stochastic(BatchPolicy, NewStochastic),
}

/// How a solver runs on a model that is not linear.
#[derive(Clone, Copy)]
pub(crate) enum OnGeneral {
    Refused,
    /// On a network, or on a caller's own gradient.
    Gradients(NewGeneral),
    /// By products with a matrix of a sample's curvature. Only a network has the Gauss-Newton matrix. It has its own
    /// default epochs and batch size.
    Curvature {
        matrix: Curvature,
        new: NewGeneral,
        epochs: usize,
        batch: usize,
    },
}

/// How a stochastic solver draws its batches.
#[derive(Clone, Copy)]
pub(crate) struct BatchPolicy {
    /// The ways under which its default step converges. The first is its default.
    pub samplings: &'static [Sampling],
    /// The default size.
    pub size: fn(&SmoothnessConstants) -> f64,
    /// Whether the rows are dealt into batches only once, since it keeps the weights once for each batch.
    pub are_fixed: bool,
    /// Whether a step on sparse rows may leave out the columns that its batch does not store.
    pub skips_columns: fn(&Solver) -> bool,
}

impl BatchPolicy {
    /// The batch size of SGD and the update rules, and the smallest default of the other methods.
    pub const BASE_SIZE: f64 = 64.0;
    /// The largest batch that still lengthens the step.
    pub const DEFAULT: Self = Self {
        samplings: &Sampling::ALL,
        size: |constants| {
            Self::BASE_SIZE.max(8.0 * constants.max_squared_norm / constants.top_eigenvalue)
        },
        are_fixed: false,
        skips_columns: |_| false,
    };
    /// For a method that steps along a batch's gradient as it is.
    pub const PLAIN: Self = Self { size: |_| Self::BASE_SIZE, ..Self::DEFAULT };
    /// For a method that stores each row's derivative, and may not converge in cyclic order.
    pub const WITH_TABLE: Self = Self {
        samplings: &[Sampling::WithoutReplacement, Sampling::WithReplacement],
        skips_columns: |_| true,
        ..Self::DEFAULT
    };
}

impl SolverSpec {
    /// The default cap of a method whose error falls only as a power of the steps.
    pub const SUBLINEAR_EPOCHS: usize = 100;

    /// What most solvers have. A row gives at least its name, its `manual` and `linear`.
    pub const DEFAULT: Self = Self {
        name: "",
        manual: Manual { source: "", memory: "", rate: "" },
        takes_any_loss: false,
        takes_log_link: false,
        takes_softmax: true,
        penalties: Penalties::Simple,
        needs_ridge: false,
        options: &[],
        epochs: 10_000,
        is_preconditioned: true,
        streams: false,
        memory_needs: MemoryNeeds::BASELINE,
        is_asynchronous: false,
        is_compared: false,
        check_size: |_, _, _| Ok(()),
        linear: OnLinear::Auto,
        general: OnGeneral::Refused,
    };

    /// `None` if it takes every row at every step.
    pub fn batches(&self) -> Option<&BatchPolicy> {
        match &self.linear {
            OnLinear::Stochastic(batches, _) => Some(batches),
            OnLinear::Auto | OnLinear::Refused(_) | OnLinear::FullGradient(_) => None,
        }
    }

    pub fn takes_full_gradients(&self) -> bool {
        self.batches().is_none()
    }

    pub fn samplings(&self) -> &'static [Sampling] {
        self.batches().map_or(&[], |batches| batches.samplings)
    }
}

impl PartialEq for SolverSpec {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for SolverSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
