//! Files: data sets to read, and the saved forms of models and optimizer state.

#[cfg(feature = "files")]
pub(crate) mod read;
mod stored;

#[cfg(feature = "files")]
pub use read::{
    AlignedRows, ColumnPreview, Format, Reader, digits, read_graph, read_groups,
    read_penalty_factors,
};
