//! Readers for LIBSVM, tables, `.npz` and IDX.

mod groups;
mod idx;
mod libsvm;
mod npz;
mod reader;
mod rows;
mod source;
mod table;

pub use groups::read_groups;
pub use reader::{Reader, digits};
