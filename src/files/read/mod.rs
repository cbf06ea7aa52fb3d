//! Readers for LIBSVM, tables, `.npz` and IDX.

mod idx;
mod libsvm;
mod npz;
mod reader;
mod rows;
mod source;
mod table;

pub use reader::{Reader, digits};
