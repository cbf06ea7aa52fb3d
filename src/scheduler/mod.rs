//! The one training loop. It records many steps into each submit, and reads back once an epoch.

mod journal;
mod report;
mod run;
mod selection;
mod stepper;
mod trainer;

pub use report::{Progress, Report};
pub(crate) use run::{Observer, Run};
pub(crate) use selection::Selection;
pub(crate) use stepper::Stepper;
pub use trainer::Trainer;
