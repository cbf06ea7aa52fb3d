//! What every reader is asked for, and what it gives back.

use std::sync::Arc;

use ndarray::Array2;
use xxhash_rust::xxh3::xxh3_64;

use super::context::{FileContext, quoted};
use super::decimal;
use super::partition::RowDealer;
use crate::data::{LabelEncoder, Offsets, Schema, Shards, Targets, check_finite, dense_size};
use crate::ranks::RowPartition;
use crate::{Dataset, Error, Features, Loss, Model, Ranks, Result};

/// The most classes in a file.
const MAX_CLASSES: usize = 1 << 16;

/// What a file's labels are read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TargetKind {
    Classes,
    Values,
    FeaturesOnly,
}

/// The layout of the training data, which a file read later must match.
#[derive(Clone, Copy)]
pub(super) struct Reference<'a> {
    pub schema: &'a Schema,
    pub features: usize,
    /// The training data's feature offsets. Columns that have one are kept at full precision.
    pub offsets: &'a Offsets,
}

impl<'a> Reference<'a> {
    pub fn offsets(reference: Option<Self>) -> &'a Offsets {
        reference.map_or(Offsets::NONE, |reference| reference.offsets)
    }
}

impl<'a> From<&'a Dataset> for Reference<'a> {
    fn from(data: &'a Dataset) -> Self {
        Self { schema: &data.schema, features: data.features(), offsets: &data.offsets }
    }
}

impl<'a> From<&'a Model> for Reference<'a> {
    fn from(model: &'a Model) -> Self {
        Self { schema: &model.schema, features: model.features(), offsets: model.feature_offsets() }
    }
}

/// What the reader of any format returns.
pub(super) struct ParsedRows {
    /// The number of rows on all ranks together.
    pub count: usize,
    /// The features of this rank's rows only. The targets and weights cover every row.
    pub features: Features,
    pub targets: TargetBuilder,
    pub weights: Option<Vec<f32>>,
    pub schema: Schema,
    /// The runs of the file's rows that were left out, in order.
    pub gaps: Vec<Gap>,
    pub copied: CopiedColumns,
}

/// A run of consecutive rows of the file that were left out.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    /// The number of rows kept before the run.
    pub kept_before: usize,
    pub len: usize,
}

/// The text of the columns that the user asked to keep, row-major, including rows that were left
/// out.
#[derive(Default)]
pub(super) struct CopiedColumns {
    pub names: Vec<String>,
    pub cells: Vec<String>,
}

impl ParsedRows {
    pub fn new(count: usize, features: Features, targets: TargetBuilder) -> Self {
        Self {
            count,
            features,
            targets,
            weights: None,
            schema: Schema::default(),
            gaps: Vec::new(),
            copied: CopiedColumns::default(),
        }
    }

    /// For each row of the file, its index among the rows kept, or `None` if it was left out.
    pub fn row_indices(&self) -> Result<Vec<Option<usize>>> {
        let left_out: usize = self.gaps.iter().map(|gap| gap.len).sum();
        let mut row_indices = Vec::new();
        crate::memory::reserve(&mut row_indices, self.count + left_out)?;
        let end = Gap { kept_before: self.count, len: 0 };
        let mut kept = 0;
        for &Gap { kept_before, len } in self.gaps.iter().chain([&end]) {
            row_indices.extend((kept..kept_before).map(Some).chain(std::iter::repeat_n(None, len)));
            kept = kept_before;
        }
        Ok(row_indices)
    }

    pub fn into_dataset(self, file: FileContext<'_>) -> Result<Dataset> {
        self.into_shared_dataset(file, &Ranks::default())
    }

    /// Builds this rank's part of a data set whose file all `ranks` have read.
    pub fn into_shared_dataset(self, file: FileContext<'_>, ranks: &Ranks) -> Result<Dataset> {
        let Self { count, features, targets, weights, schema, .. } = self;
        let partition = RowDealer::of_rank(ranks);
        let build = || {
            let mut targets = targets.finish(count)?;
            if !ranks.is_single_rank() {
                features.check_finite_with_row_numbers("feature", |local| {
                    partition.first + local * partition.step
                })?;
                let labels = fingerprint(&targets);
                ranks.require_equal("copies", &format!("{count} rows (labels {labels:016x})"))?;
                targets = local_targets(targets, partition)?;
            }
            let data = Dataset { schema: Arc::new(schema), ..Dataset::new(features, targets)? };
            let data = data.into_distributed(RowPartition::new(
                ranks,
                Shards::single(count)?.rows(),
                partition.rows(count),
            ))?;
            weights
                .map_or(Ok(data.clone()), |weights| data.weighted(&partition.select(&weights, 1)))
        };
        build().map_err(|cause: Error| match cause {
            Error::Rank { .. } => cause,
            Error::Limit(_) => file.limit_error(cause),
            _ => file.error(cause),
        })
    }
}

/// A hash of the targets, to detect ranks whose copies of a file differ or are in another order.
fn fingerprint(all: &Targets) -> u64 {
    xxh3_64(match all {
        Targets::Classes { class_ids, .. } => bytemuck::cast_slice(class_ids),
        Targets::Values(values) => {
            bytemuck::cast_slice(values.as_slice().expect("standard layout"))
        }
    })
}

fn local_targets(all: Targets, partition: RowDealer) -> Result<Targets> {
    Ok(match all {
        Targets::Classes { labels, class_ids } => {
            Targets::Classes { labels, class_ids: partition.select(&class_ids, 1).into() }
        }
        Targets::Values(values) => {
            check_finite(values.view(), "target")?;
            let local =
                partition.select(values.as_slice().expect("standard layout"), values.ncols());
            Targets::Values(matrix(partition.local_count(values.nrows()), local).into_shared())
        }
    })
}

/// Collects the targets, row after row.
pub(super) enum TargetBuilder {
    Classes(LabelEncoder),
    Values(Vec<f64>),
    Ignored,
}

impl TargetBuilder {
    pub fn new(target_kind: TargetKind) -> Self {
        match target_kind {
            TargetKind::Classes => Self::Classes(LabelEncoder::default()),
            TargetKind::Values => Self::Values(Vec::new()),
            TargetKind::FeaturesOnly => Self::Ignored,
        }
    }

    /// Appends an unquoted label. An error is the reason, without file or line.
    pub fn push(&mut self, label: &str) -> Result<(), String> {
        self.push_label(label, false)
    }

    /// Appends a label. If `is_text`, its spelling identifies the class, even if it spells a
    /// number.
    pub fn push_label(&mut self, label: &str, is_text: bool) -> Result<(), String> {
        match self {
            Self::Classes(encoder) => {
                let known = encoder.spelling_count();
                if is_text {
                    encoder.push_text(label)
                } else {
                    encoder.push(label)
                }
                if encoder.spelling_count() == known {
                    return Ok(());
                }
                if !is_text && label.parse().is_ok_and(|value: f64| !value.is_finite()) {
                    return Err(format!("the label {} is not finite", quoted(label)));
                }
                if encoder.spelling_count() > MAX_CLASSES {
                    return Err(format!(
                        "the labels pass the limit of {MAX_CLASSES} classes: if they are values, use \
                         --loss square; if they are the wrong column, --label"
                    ));
                }
            }
            Self::Values(values) => {
                values.push(parse_number(label).map_err(|reason| format!("the target {reason}"))?)
            }
            Self::Ignored => {}
        }
        Ok(())
    }

    pub fn push_value(&mut self, value: f64) {
        if let Self::Values(values) = self {
            values.push(value);
        }
    }

    /// Fails with the reason if the latest target is a value that the `loss` cannot take.
    pub fn check_last(&self, loss: Option<Loss>) -> Result<(), String> {
        let Self::Values(values) = self else { return Ok(()) };
        loss.zip(values.last()).map_or(Ok(()), |(loss, &value)| loss.check_target(value))
    }

    pub fn finish(self, rows: usize) -> Result<Targets> {
        match self {
            Self::Classes(encoder) => Ok(encoder.into()),
            Self::Values(values) => Ok(Targets::Values(matrix(rows, values).into_shared())),
            Self::Ignored => Err(Error::Data("no labels were read".into())),
        }
    }
}

/// Parses a number that is finite as an `f32`, or fails with the reason.
pub(super) fn parse_number(text: &str) -> Result<f64, String> {
    match decimal::parse(text.as_bytes()) {
        Some(value) => Ok(value),
        _ if text.parse::<f64>().is_ok() => {
            Err(format!("{} is not finite as an f32", quoted(text)))
        }
        _ => Err(format!("{} is not a number", quoted(text))),
    }
}

/// Reshapes row-major `values` into a matrix with `rows` rows.
pub(super) fn matrix<T>(rows: usize, mut values: Vec<T>) -> Array2<T> {
    values.shrink_to_fit();
    let columns = values.len().checked_div(rows).unwrap_or(0);
    Array2::from_shape_vec((rows, columns), values).expect("whole rows")
}

/// The number of values in a matrix, unless it is past the limit.
pub(super) fn checked_size(file: FileContext<'_>, rows: usize, columns: usize) -> Result<usize> {
    dense_size(rows, columns).map_err(|limit| file.limit_error(limit))
}

/// Whether a matrix with `stored` nonzeros takes less memory dense than sparse.
pub(super) fn is_smaller_dense(rows: usize, columns: usize, stored: usize) -> bool {
    dense_size(rows, columns).is_ok_and(|size| stored > size / 2)
}
