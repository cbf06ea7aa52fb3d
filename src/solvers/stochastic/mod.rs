//! Methods that step along a batch's gradient as it is.

mod descend;
mod rule;
mod sgd;

pub(super) use descend::{Descend, Vectors};
pub(super) use rule::ByRule;
pub(super) use sgd::{Mean, ProximalSgd};
