//! Ways to fit a model to a data set.

mod acceleration;
mod admm;
mod batch;
mod choice;
mod flat;
mod kind;
mod linear;
mod mlp;
mod problem;
mod rival;
mod solution;
mod solver;
mod stochastic;
#[cfg(test)]
mod tests;
mod trainer;
mod variance_reduced;

pub use acceleration::Acceleration;
pub(crate) use mlp::Workbench;
pub use mlp::{Fit, Mlp};
pub use problem::{Problem, Uploaded};
pub use solution::Solution;
pub use solver::Solver;
pub use trainer::Trainer;
pub use variance_reduced::Snapshot;
