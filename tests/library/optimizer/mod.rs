//! The optimizer on every backend.

mod options;
mod rules;
mod state;
