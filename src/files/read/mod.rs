//! Readers for LIBSVM, tables, `.npz` and IDX.

mod idx;
mod libsvm;
mod npz;
mod reader;
mod rows;
mod source;
mod structure;
mod table;

pub use reader::{Reader, digits};
pub use structure::{read_graph, read_groups};
