//! What the backend does differently on a browser's WebGPU, where everything that the device says comes as a promise.

mod adapters;
mod errors;
mod shaders;
mod waiting;

pub(super) use adapters::{adapter_info, candidate, list, no_adapter};
pub(super) use errors::LateErrors;
pub(super) use waiting::Submission;
