//! Stochastic methods that remember one slope for each row and class, and so converge linearly.
//!
//! A step is a visit of the batch's rows, a sum by column and a map over the weights.

mod finito;
mod katyusha;
mod saga;
mod sdca;
mod svrg;

pub(super) use finito::Finito;
pub(super) use katyusha::Katyusha;
pub(super) use saga::{Estimate, Saga};
pub(super) use sdca::{Ascent, Sdca};
pub use svrg::Snapshot;
pub(super) use svrg::Svrg;

/// A mean gradient that is kept up by increments is summed afresh after this many epochs.
pub(super) const RESUM_EVERY: usize = 10;
