//! Ways to fit a model to a data set.

mod mlp;

pub use mlp::{Fit, Mlp};
pub(crate) use network::NetworkObjective;

mod network;
