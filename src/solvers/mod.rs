//! Ways to fit a model to a data set.

mod mlp;
mod network;

pub use mlp::{Fit, Mlp};
pub(crate) use network::Workbench;
