//! Building a [`DesignMatrix`]: centring the data, shuffling its rows, and packing them into shards on the device.

use std::sync::Arc;

use super::DesignMatrix;
use super::columns::{Column, describe_columns};
use crate::data::{PackedSize, RowPacker, SeedPurpose, add_column_major_copies, seeded_rng};
use crate::device::op::{RowTarget, Shard};
use crate::device::{Buffer, MemoryFootprint, Stream};
use crate::linear::{MemoryNeeds, ProblemData};
use crate::loss::LinearLoss;
use crate::ranks::RowPartition;
use crate::weights::ModelOffsets;
use crate::{Device, Error, Result};

/// More rows than this are shuffled, so that the leading ones and each shard are a fair sample. Their order is part of
/// a checkpoint, so it must not depend on the device or on its memory.
const MAX_UNSHUFFLED_ROWS: usize = 64;
/// The largest mean square of a column, or square of a target. Sums of such squares still fit an `f32`.
const MAX_SQUARE: f64 = 1e28;

impl DesignMatrix {
    /// Given a solver's `memory_needs`, the data is streamed if it does not fit beside those. If sparse data fits
    /// twice, a GPU also keeps a column-major copy.
    pub fn upload(
        device: &Device,
        problem: &ProblemData,
        memory_needs: Option<MemoryNeeds>,
    ) -> Result<Self> {
        let &ProblemData { loss, intercept, .. } = problem;
        problem.check_memory(device, memory_needs.is_some())?;
        let data = &problem.without_zero_weight_rows()?;
        let stream = &mut device.stream();

        let columns = describe_columns(data, intercept)?;
        if let Some(index) = columns.iter().position(|column| column.mean_square > MAX_SQUARE) {
            return Err(too_large(&format!("feature {index} (counting from 0) is")));
        }
        let (feature_offsets, shifts) =
            data.model_offsets(columns.iter().map(|c| (c.shift, c.inlier_mean_square.sqrt())));
        let packer =
            RowPacker::new(&data.matrix, columns.iter().map(|c| c.shift).collect(), intercept);
        let layout = ColumnLayout { features: &columns, intercept, width: packer.width };
        let mean_squares = layout.per_column(columns.iter().map(|c| c.mean_square), 1.0);

        let shuffles = data.rows() > MAX_UNSHUFFLED_ROWS;
        let (rows, partition) =
            data.shuffled_local_rows(shuffles.then(|| seeded_rng(0, SeedPurpose::ShardAssignment)));
        let (targets, centre) = problem.targets(&rows, &partition)?;
        if targets.iter().any(|t| f64::from(t.offset.abs().max(t.label)).powi(2) > MAX_SQUARE) {
            return Err(too_large("the targets are"));
        }

        let device_targets = device.upload(stream, &targets)?;
        let norms =
            Vec::from_iter(mean_squares.iter().map(|&square| norm_bound(square, data.rows())));
        let norms = device.upload(stream, &norms)?;
        let state_words = || memory_needs.map(|needs| problem.state_words(device, needs));
        let (shards, is_streamed) =
            upload_shards(device, stream, &packer, &rows, &norms, state_words)?;
        stream.submit()?;

        let ranks = &partition.ranks;
        let max_row_weight = targets.iter().map(|target| target.weight).fold(1.0, f32::max);
        let null_loss = null_loss(problem, &targets, &partition)?;
        Ok(Self {
            device: device.clone(),
            loss,
            smoothness: smoothness(loss, null_loss, &targets, &partition)?,
            intercept,
            features: data.features(),
            classes: problem.classes(),
            mean_row_len: ranks.broadcast_from_root(&[shards[0].mean_row_len() as u64])?[0]
                as usize,
            max_row_weight: ranks.max_scalar(max_row_weight.into())?,
            null_loss,
            shards,
            partition,
            is_streamed,
            targets,
            device_targets,
            mean_squares,
            inlier_mean_squares: layout
                .per_column(columns.iter().map(|c| c.inlier_mean_square), 1.0),
            squared_norm_of_mean: columns.iter().map(|column| column.mean.powi(2)).sum(),
            sparse_column_counts: (data.statistics.stored_rows.as_ref())
                .map(|counts| layout.sparse_column_counts(counts, data.rows() as u32)),
            offsets: ModelOffsets {
                features: feature_offsets,
                targets: centre.is_offset.then_some((0, centre.value)).into_iter().collect(),
            },
            shifts,
            target_centre: if centre.is_offset { 0.0 } else { centre.value },
        })
    }
}

/// The columns of a shard: the features, any intercept's column of ones, and zeros up to `width`.
struct ColumnLayout<'a> {
    features: &'a [Column],
    intercept: bool,
    width: usize,
}

impl ColumnLayout<'_> {
    /// A value for each column, with zero for the padding.
    fn per_column<T: Clone + Default>(
        &self,
        features: impl Iterator<Item = T>,
        intercept: T,
    ) -> Vec<T> {
        let values = features.chain(self.intercept.then_some(intercept));
        values.chain(std::iter::repeat(T::default())).take(self.width).collect()
    }

    /// The number of rows that store each column, given the data's `counts`. Every row stores a shifted column.
    fn sparse_column_counts(&self, counts: &[u32], rows: u32) -> Vec<u32> {
        let count =
            |(column, &count): (&Column, &u32)| if column.shift != 0.0 { rows } else { count };
        self.per_column(self.features.iter().zip(counts).map(count), rows)
    }
}

/// A little more than the Euclidean norm of a column.
pub(in crate::linear) fn norm_bound(mean_square: f64, rows: usize) -> f32 {
    (1.01 * (mean_square * rows as f64).sqrt()).max(1e-18) as f32
}

/// Returns the shards, and whether they are streamed. `state_words` estimates a solver's other memory, if they may be.
fn upload_shards(
    device: &Device,
    stream: &mut Stream,
    packer: &Arc<RowPacker>,
    rows: &[u32],
    norms: &Buffer,
    state_words: impl Fn() -> Option<usize>,
) -> Result<(Vec<Shard>, bool)> {
    let PackedSize { total: data, longest_row } = packer.size_in_words(rows);
    let paging = state_words()
        .and_then(|state| device.plan_paging(MemoryFootprint { data, longest_row, state }));
    let max_words = paging.map_or(device.max_resident_shard_words(), |paging| paging.slot_words);
    let mut shards = Vec::new();
    for range in packer.shard_ranges(max_words, rows)? {
        shards.push(packer.upload_shard(device, stream, rows, range, norms, paging)?);
    }
    if let Some(state) = state_words().filter(|_| paging.is_none() && !device.has_run_out()) {
        add_column_major_copies(device, stream, &mut shards, state)?;
    }
    Ok((shards, paging.is_some()))
}

/// The mean loss at a point of zeros.
fn null_loss(
    problem: &ProblemData,
    targets: &[RowTarget],
    partition: &RowPartition,
) -> Result<f64> {
    let zeros = vec![0.0; problem.classes()];
    let loss_at = |margins: &[f64], label| problem.loss.row_gap(margins, label, &zeros).loss;
    if problem.loss.takes_classes() {
        return Ok(loss_at(&zeros, 1.0));
    }
    weighted_mean(targets, partition, |t| loss_at(&[-f64::from(t.offset)], t.label.into()))
}

/// See [`DesignMatrix::smoothness`].
fn smoothness(
    loss: LinearLoss,
    null_loss: f64,
    targets: &[RowTarget],
    partition: &RowPartition,
) -> Result<f64> {
    Ok(match loss.spec().smoothness {
        Some(_) if loss.has_log_link() => weighted_mean(targets, partition, |t| t.label.into())?,
        Some(bound) => bound,
        None if loss.takes_classes() || null_loss < 1e-15 => 1.0,
        None => {
            let [low, high] = loss.derivative_range(0.0);
            -low * high / null_loss
        }
    })
}

fn weighted_mean(
    targets: &[RowTarget],
    partition: &RowPartition,
    value: impl Fn(&RowTarget) -> f64,
) -> Result<f64> {
    let terms = targets.iter().map(|target| f64::from(target.weight) * value(target));
    Ok(partition.ranks.sum_scalar(terms.sum())? / partition.total_rows as f64)
}

fn too_large(what: &str) -> Error {
    Error::Data(format!("{what} too large for f32 arithmetic: scale them to below 1e14"))
}
