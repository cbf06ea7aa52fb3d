//! Every solver, in the order that help texts and the manual list them.

use super::spec::SolverSpec;
use super::{Acceleration, Solver, admm, auto, batch, stochastic, variance_reduced, working_set};

/// Defines [`SOLVERS`], and a constructor of [`Solver`] for each.
macro_rules! registry {
    ($($(#[$doc:meta])* $constructor:ident => $spec:path,)*) => {
        pub(crate) static SOLVERS: &[&SolverSpec] = &[$(&$spec),*];

        impl Solver {$(
            $(#[$doc])*
            pub fn $constructor() -> Self {
                Self::of(&$spec)
            }
        )*}
    };
}

registry! {
    /// The fastest method for the problem. Which that is may change between releases.
    auto => auto::AUTO,
    /// Preconditioned L-BFGS, for a smooth loss with at most an L2 penalty.
    lbfgs => batch::lbfgs::LBFGS,
    /// Newton's method by conjugate gradients, for a smooth loss with at most an L2 penalty.
    newton_cg => batch::newton_cg::NEWTON_CG,
    /// Proximal Newton steps on a working set of the weights, for a smooth loss with L1, groups or penalty factors.
    working_set => working_set::WORKING_SET,
    /// Accelerated proximal gradient descent, for a smooth loss.
    fista => batch::fista::FISTA,
    /// Proximal gradient descent with a line search, for a smooth loss.
    gradient_descent => batch::fista::GRADIENT_DESCENT,
    /// Gradient descent with Polyak's momentum, for a smooth loss with at most an L2 penalty.
    heavy_ball => batch::heavy_ball::HEAVY_BALL,
    /// The method of multipliers, for the hinge, the quantile loss or a [`Structure`](crate::Structure), around L-BFGS or FISTA.
    multiplier => batch::multiplier::MULTIPLIER,
    /// Hessian-free training of an [`Mlp`](crate::Mlp): damped Gauss-Newton steps, by conjugate
    /// gradients on a sample of the rows.
    hessian_free => batch::hessian_free::HESSIAN_FREE,
    /// Saddle-free Newton steps in a Krylov subspace of the Hessian of a sample of the rows, for an
    /// [`Mlp`](crate::Mlp) or a model with its own gradient.
    saddle_free_newton => batch::saddle_free_newton::SADDLE_FREE_NEWTON,
    /// SAGA, for a smooth loss.
    saga => variance_reduced::saga::SAGA,
    /// The stochastic average gradient, for a smooth loss.
    sag => variance_reduced::saga::SAG,
    /// The incremental aggregated gradient, for a smooth loss: SAG in cyclic order.
    iag => variance_reduced::saga::IAG,
    /// SAGA with each row's own proximal step, for a smooth loss with an L2 penalty alone.
    point_saga => variance_reduced::saga::POINT_SAGA,
    /// Asynchronous sparse SAGA, for a smooth loss other than the softmax. Its workers take a row each, with no
    /// locks, so it is not [deterministic](Self::is_deterministic). Its batch size is the most steps that overlap.
    asaga => variance_reduced::asaga::ASAGA,
    /// Finito, for a smooth loss. It keeps the weights once for each batch.
    finito => variance_reduced::finito::FINITO,
    /// The stochastic variance-reduced gradient, for a smooth loss.
    svrg => variance_reduced::svrg::SVRG,
    /// Accelerated SVRG, for a smooth loss.
    katyusha => variance_reduced::katyusha::KATYUSHA,
    /// SVRG with Nesterov's momentum within each stage, for a smooth loss. It gains on SVRG as batches grow.
    acc_svrg => variance_reduced::acc_svrg::ACC_SVRG,
    /// Stochastic dual coordinate ascent, for any loss with an L2 penalty.
    sdca => variance_reduced::sdca::SDCA,
    /// SDCA with gradient steps in the dual, for a smooth loss with an L2 penalty.
    dual_free_sdca => variance_reduced::sdca::DUAL_FREE_SDCA,
    /// Proximal MISO, for a smooth loss with an L2 penalty.
    miso => variance_reduced::sdca::MISO,
    /// Proximal SGD, for any loss. With no schedule and no average set, it returns a mean of
    /// its steps in which step t weighs about t³.
    sgd => stochastic::sgd::SGD,
    /// The mean of SGD's iterates at a constant step, for the square loss with at most an L2
    /// penalty. On another smooth loss it stalls short of the minimum, and warns of that.
    averaged_sgd => stochastic::sgd::AVERAGED_SGD,
    /// Averaged SGD on the loss's quadratic expansion about the mean, for a smooth loss with at most an L2
    /// penalty.
    online_newton => stochastic::online_newton::ONLINE_NEWTON,
    /// ADMM with a Newton step of the weights, for a smooth loss.
    admm => admm::newton::ADMM,
    /// ADMM with a preconditioned gradient step of the weights, for a smooth loss.
    linearized_admm => admm::linearized::LINEARIZED_ADMM,
    /// Online ADMM, with each row's own proximal step, for any loss.
    ol_admm => admm::online::OL_ADMM,
    /// Stochastic ADMM, for any loss. It keeps a matrix of features × features.
    stoc_admm => admm::online::STOC_ADMM,
    /// ADMM by online proximal gradient steps, for any loss.
    opg_admm => admm::online::OPG_ADMM,
    /// ADMM by regularised dual averaging, for any loss.
    rda_admm => admm::online::RDA_ADMM,
    /// ADMM by the stochastic average gradient, for a smooth loss. It keeps the weights once for
    /// each batch.
    sag_admm => admm::variance_reduced::SAG_ADMM,
    /// ADMM by stochastic dual coordinate ascent, for any loss.
    sdca_admm => admm::sdca::SDCA_ADMM,
    /// ADMM by the stochastic variance-reduced gradient, for a smooth loss.
    svrg_admm => admm::variance_reduced::SVRG_ADMM,
    /// For [`Ranks`](crate::Ranks) on a slow network: each fits its own rows, and one exchange a step
    /// brings them together. For a smooth loss and up to 1,024 features.
    consensus_admm => admm::consensus::CONSENSUS_ADMM,
}

/// An outer loop around a method, under a name of its own.
pub(crate) struct Accelerated {
    pub name: &'static str,
    pub inner: &'static SolverSpec,
    pub acceleration: Acceleration,
}

pub(crate) static ACCELERATED: &[Accelerated] = {
    use Acceleration::{Catalyst, Nonlinear};
    use variance_reduced::{saga, sdca, svrg};
    &[
        Accelerated { name: "catalyst", inner: &svrg::SVRG, acceleration: Catalyst },
        Accelerated { name: "catalyst-saga", inner: &saga::SAGA, acceleration: Catalyst },
        Accelerated { name: "catalyst-sdca", inner: &sdca::SDCA, acceleration: Catalyst },
        Accelerated {
            name: "catalyst-dual-free-sdca",
            inner: &sdca::DUAL_FREE_SDCA,
            acceleration: Catalyst,
        },
        Accelerated { name: "catalyst-miso", inner: &sdca::MISO, acceleration: Catalyst },
        Accelerated { name: "nonlinear-svrg", inner: &svrg::SVRG, acceleration: Nonlinear },
    ]
};
