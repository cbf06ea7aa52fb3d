//! The loops: `run` takes a set number of epochs, and `rounds` goes on until a check is passed. Both
//! record many steps into each submit, and read back only between epochs.

mod journal;
mod report;
mod rounds;
mod run;
mod selection;
mod stepper;

pub(crate) use journal::Journal;
pub(crate) use report::{History, Started};
pub use report::{Progress, Report};
pub use rounds::Round;
pub(crate) use rounds::{Guard, Method, Outcome, Plan, Watcher};
pub(crate) use run::{Course, Observer, Run};
pub(crate) use selection::Selection;
pub(crate) use stepper::Stepper;
