//! Readers for LIBSVM, tables, Parquet, NumPy's and SciPy's arrays, and IDX.

mod classes;
mod context;
mod decimal;
mod format;
mod idx;
mod libsvm;
mod numpy;
#[cfg(feature = "parquet")]
mod parquet;
mod partition;
mod quantity;
mod rank_files;
mod reader;
mod rows;
mod size_estimate;
mod source;
mod structure;
mod table;
mod text;

pub use classes::check_assumed_classes;
pub use format::Format;
pub use rank_files::part_path;
pub use reader::{AlignedRows, ColumnPreview, Reader, digits};
pub use structure::{read_graph, read_groups, read_penalty_factors};
