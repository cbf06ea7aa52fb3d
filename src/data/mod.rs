//! Data sets, their place on a device, and the drawing of batches.

mod dataset;
mod labels;
mod sampler;
mod schema;
mod shards;
mod statistics;

pub use dataset::Dataset;
pub(crate) use dataset::{Targets, check_finite, into_matrix};
pub(crate) use labels::{Labeler, Labels};
pub(crate) use sampler::{Batch, Draw, Order, Segment, generator};
#[cfg(feature = "files")]
pub(crate) use schema::Columns;
pub(crate) use schema::Schema;
pub(crate) use shards::Shards;
pub(crate) use statistics::Statistics;
