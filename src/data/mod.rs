//! Data sets: their storage and preprocessing on the host, their layout on a device, and the sampling of batches.

mod blocks;
mod by_column;
mod centring;
mod class_weights;
mod column_selection;
mod compression;
mod dataset;
mod encoding;
mod exact_columns;
mod features;
mod first_revision;
mod identity;
mod labels;
mod lookup;
mod mode;
mod offset_detector;
mod offsets;
mod packing;
mod pool;
mod rewriting;
mod robust_scale;
mod row_major;
mod sampler;
mod sampling;
mod schema;
mod shards;
mod standardize;
mod statistics;

pub(crate) use blocks::{BlockSampler, SamplingScheme};
pub(crate) use by_column::add_column_major_copies;
pub(crate) use column_selection::ColumnSelection;
pub(crate) use compression::{Compression, CompressionThresholds};
pub use dataset::Dataset;
pub(crate) use dataset::Targets;
pub use encoding::{Column, Role};
pub(crate) use encoding::{ColumnType, Encoding};
pub(crate) use exact_columns::ExactColumns;
pub use features::Features;
#[cfg(feature = "files")]
pub(crate) use features::MAX_FEATURES;
pub(crate) use features::{check_finite, check_width, dense_size};
pub(crate) use labels::{LabelEncoder, Labels, fold_case};
#[cfg(feature = "files")]
pub(crate) use labels::{MISSING_MARKERS, to_nfc};
pub(crate) use offset_detector::OffsetDetector;
pub(crate) use offsets::{Offsets, needs_offset};
pub(crate) use packing::{PackedSize, RowPacker};
pub(crate) use robust_scale::{
    OUTLIER_RATIO, RobustScale, robust_scales, robust_scales_of_suspects,
};
pub(crate) use sampler::{Batch, BatchSampler, SeedPurpose, Segment, seeded_rng};
pub use sampling::Sampling;
pub(crate) use schema::{Schema, TableSchema};
pub(crate) use shards::Shards;
pub(crate) use statistics::ColumnStatistics;
