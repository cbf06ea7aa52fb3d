//! The optimizer on every backend.

mod noise;
mod options;
mod rules;
mod state;
