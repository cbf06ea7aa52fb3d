//! What the library saves: models and optimizer state, both as safetensors.

mod archive;
mod model;
mod state;

#[cfg(feature = "plot")]
pub(crate) use archive::write_atomically;
