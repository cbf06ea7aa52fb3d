//! What users save by hand: models and optimizer state, both as safetensors.

mod model;
mod state;
