//! A fitted model: its predictions, its metrics and its description.

mod description;
mod fitted;
mod metrics;
mod naming;
mod prediction;
mod scoring;

pub use description::Coefficient;
pub(crate) use description::Training;
pub use fitted::Model;
pub use metrics::{ClassMetrics, Metrics};
pub use prediction::Predictions;
