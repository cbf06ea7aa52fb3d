//! Linear models. Every result is checked against an `f64` objective that shares no code with the library.

mod asynchronous;
mod constraints;
mod costs;
mod epochs;
mod hardware;
mod hessian_free;
mod networks;
#[cfg(feature = "files")]
pub mod optima;
mod paths;
mod problems;
pub mod reference;
mod refusals;
mod regressions;
mod runs;
mod saddle_free_newton;
mod sampling;
mod structures;
mod working_sets;
