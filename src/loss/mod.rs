//! Losses. Each has a file with its [`LossSpec`] and its formulas, which are the twins of `shaders/loss`.

mod gamma;
mod hinge;
mod huber;
mod l1;
mod linear;
mod log_cosh;
mod log_link;
mod logistic;
mod multi_label;
mod per_output;
mod poisson;
mod quantile;
mod regression;
mod relative_l2;
mod smoothed_hinge;
mod softmax;
mod spec;
mod square;
mod squared_hinge;

pub(crate) use linear::{LinearLoss, LinkedTarget};
pub(crate) use per_output::given_gradient_kernel;
pub(crate) use spec::{LossSpec, Predicts, RowGap};

/// Defines [`Loss`], with a case for each [`LossSpec`].
macro_rules! registry {
    ($($(#[$doc:meta])* $case:ident => $spec:path,)*) => {
        /// The loss of one row's scores z. Training minimises its weighted mean over the rows.
        ///
        /// Those written in k are for linear models of two classes, with k = z for the later label and k = −z for the
        /// earlier. A network takes all the others, unless they say otherwise.
        ///
        /// It parses from, and prints as, its name in lower case, with a hyphen between words.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Loss {
            $($(#[$doc])* $case,)*
        }

        impl Loss {
            pub(crate) const ALL: &[Self] = &[$(Self::$case),*];

            pub(crate) fn spec(self) -> &'static LossSpec {
                match self {
                    $(Self::$case => &$spec,)*
                }
            }
        }
    };
}

registry! {
    /// For classes: the cross-entropy ln Σⱼ exp zⱼ − z_y.
    Softmax => softmax::SPEC,
    /// For values: Σⱼ ½eⱼ², where e = z − y.
    Square => square::SPEC,
    /// For values: Σⱼ of ½eⱼ² where |eⱼ| ≤ δ, else δ(|eⱼ| − ½δ). δ is 1, unless a linear model
    /// [sets it](crate::Problem::huber_delta).
    Huber => huber::SPEC,
    /// ln(1 + exp(−k)).
    Logistic => logistic::SPEC,
    /// max(0, 1 − k).
    Hinge => hinge::SPEC,
    /// With s = max(0, 1 − k): ½s² where s ≤ 1, else s − ½.
    SmoothedHinge => smoothed_hinge::SPEC,
    /// max(0, 1 − k)².
    SquaredHinge => squared_hinge::SPEC,
    /// For values: Σⱼ ln cosh eⱼ, which is like Huber's loss but has a continuous curvature.
    LogCosh => log_cosh::SPEC,
    /// For a network's values: Σⱼ |eⱼ|.
    L1 => l1::SPEC,
    /// For a network's values of high dynamic range: Σⱼ eⱼ²/(zⱼ² + 0.01). The gradient takes the divisor as a constant,
    /// so noisy targets are learnt without bias.
    RelativeL2 => relative_l2::SPEC,
    /// For a network whose rows have any number of labels, given as a column of values in 0 to 1 for each:
    /// Σⱼ ln(1 + exp zⱼ) − yⱼzⱼ.
    MultiLabel => multi_label::SPEC,
    /// For a linear model of counts or rates, which predicts μ = exp z: half the Poisson deviance, y·ln(y/μ) − y + μ.
    Poisson => poisson::SPEC,
    /// For a linear model of positive values, which predicts μ = exp z: half the gamma deviance, ln(μ/y) + y/μ − 1.
    Gamma => gamma::SPEC,
    /// For a linear model of the [quantile](crate::Problem::quantile) q: the pinball loss max(−q·e, (1 − q)·e).
    Quantile => quantile::SPEC,
}
