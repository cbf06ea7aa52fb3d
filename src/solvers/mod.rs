//! Ways to fit a model to a data set.

mod acceleration;
mod admm;
mod auto;
mod batch;
mod choice;
mod flat;
mod job;
mod mlp;
mod problem;
mod registry;
mod settings;
mod solution;
mod solver;
mod spec;
mod stochastic;
#[cfg(test)]
mod tests;
mod trainer;
mod variance_reduced;
mod working_set;

pub use acceleration::Acceleration;
pub(crate) use mlp::{DeviceMlp, Wanted};
pub use mlp::{Fit, Mlp, NetworkState};
pub use problem::{PathPenalty, PathPoint, PathSettings, Problem, RegularizationPath, Uploaded};
pub(crate) use registry::{ACCELERATED, SOLVERS};
pub use solution::Solution;
pub use solver::Solver;
pub(crate) use spec::{OnGeneral, OnLinear, Penalties, SolverSpec};
pub(crate) use stochastic::rule::{FTRL, RULE};
pub use trainer::Trainer;
pub use variance_reduced::Snapshot;
