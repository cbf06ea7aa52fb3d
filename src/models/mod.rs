//! What is trained: activations, losses, networks, and the one trait that the scheduler sees.

mod activation;
mod layout;
mod loss;
mod model;
mod network;
mod objective;
mod prediction;
mod resident;
mod scaling;
mod tally;
#[cfg(test)]
mod tests;
mod weights;

pub use activation::Activation;
pub(crate) use layout::{Layout, check_size};
pub use loss::Loss;
pub use model::Model;
pub(crate) use network::{Evaluation, FullPass, Network};
pub(crate) use objective::{Objective, Validator};
pub use prediction::Predictions;
pub(crate) use resident::Resident;
pub(crate) use scaling::Scaling;
pub(crate) use tally::Tally;
pub(crate) use weights::Layer;
pub use weights::Weights;
