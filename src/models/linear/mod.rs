//! The objective of a linear model: a mean loss on the rows' margins, plus a penalty.

mod certificate;
mod columns;
mod constants;
mod coupled;
mod design;
mod hessian;
mod inverse;
mod margins;
mod metric;
mod objective;
mod sampled;
mod scores;
mod specification;
mod spectrum;

pub(crate) use constants::Constants;
pub(crate) use design::Design;
pub(crate) use inverse::{InverseRoot, invert};
pub(crate) use metric::Metric;
pub(crate) use objective::Linear;
pub(crate) use sampled::{Batching, Sampled};
pub(crate) use scores::score;
pub(crate) use specification::{Keeps, Specification};
