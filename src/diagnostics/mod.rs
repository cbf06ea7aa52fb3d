//! The workloads behind `gradwell bench` and the criterion benches, and the cases behind
//! `gradwell check`. This module serves those alone, and is no part of the library's stable API.

mod cases;
mod check;
mod solver_cases;
mod synthetic;
mod timing;
mod workload;

pub use check::{Outcome, check};
pub use synthetic::Shape;
pub use timing::Timing;
pub use workload::Workload;
#[cfg(test)]
pub(crate) use {cases::all as cases, synthetic::Problem};
