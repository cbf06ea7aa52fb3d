//! What the backend does differently on a system's own drivers, where a thread may block.

mod adapters;
mod callers_wgsl;
mod errors;
mod shaders;
mod waiting;

pub(super) use adapters::{adapter_info, candidate, list, no_adapter};
pub(super) use callers_wgsl::check_rule;
pub(super) use waiting::Submission;
