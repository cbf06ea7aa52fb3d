//! Methods that step along a batch's gradient as it is.

mod descend;
mod online_newton;
mod rule;
mod sgd;

pub(super) use descend::{Descend, Slopes, Tether, Vectors};
pub(super) use online_newton::OnlineNewton;
pub(super) use rule::ByRule;
pub(super) use sgd::{Mean, ProximalSgd};
