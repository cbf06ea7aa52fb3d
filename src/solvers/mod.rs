//! Ways to fit a model to a data set.

mod admm;
mod batch;
mod choice;
mod linear;
mod mlp;
mod network;
mod problem;
mod rival;
mod solution;
mod solver;
mod stochastic;
mod trainer;
mod variance_reduced;

pub use mlp::{Fit, Mlp};
pub(crate) use network::Workbench;
pub use problem::{Problem, Uploaded};
pub use solution::Solution;
pub use solver::Solver;
pub use trainer::Trainer;
pub use variance_reduced::Snapshot;
