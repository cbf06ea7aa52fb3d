//! What only the command and the benches need, chiefly the workloads of `gradwell bench` and the cases of
//! `gradwell check`. It is no part of the library's stable API.

mod cases;
mod check;
mod compile;
mod crossover;
pub mod registries;
mod setup;
mod streaming;
mod sweep;
mod synthetic;
#[cfg(test)]
mod tests;
mod timing;
mod workload;

pub use check::{Outcome, check, facts};
pub use compile::compile;
pub use crossover::{Crossover, Point};
pub use streaming::StreamedPass;
pub use sweep::{Sweep, SweptParameter, with_discrete_tiles};
pub use synthetic::Shape;
pub use timing::{Kernel, Timing};
pub use workload::Workload;

#[cfg(feature = "files")]
pub use crate::files::read::{check_assumed_classes, part_path};
pub use crate::memory::address_space_left;
pub use crate::storage::{check_writable, write_text};
#[cfg(test)]
pub(crate) use {cases::all as cases, synthetic::NetworkProblem};
