//! Measuring a problem's rows, and dividing them into batches.

use super::{ColumnSkipping, MiniBatchObjective, SmoothnessConstants};
use crate::data::{BlockSampler, SamplingScheme};
use crate::device::Stream;
use crate::device::op::{MatVec, Op, RowTarget};
use crate::linear::LinearObjective;
use crate::vector::VectorSpace;
use crate::{Result, Sampling};

/// What a solver asks of its batches.
pub(crate) struct Batching<'a> {
    /// Chooses the batch size, given the constants for a size of 1.
    pub size: &'a dyn Fn(&SmoothnessConstants) -> usize,
    pub seed: u64,
    /// How batches are drawn, unless by importance.
    pub sampling: Sampling,
    /// Whether each batch has the same rows in every epoch.
    pub has_fixed_batches: bool,
    /// Whether rows of larger norm are drawn more often.
    pub importance: bool,
    /// Whether a step may skip the columns that its batch does not touch.
    pub may_skip_columns: bool,
}

impl<'a> MiniBatchObjective<'a> {
    pub fn new(
        mut linear: LinearObjective<'a>,
        stream: &mut Stream,
        batching: Batching<'_>,
    ) -> Result<Self> {
        let design = linear.design;
        let ranks = design.ranks();
        let targets = linear.targets_with_norms(stream)?;
        linear.loss.targets = design.device.upload(stream, &targets)?;
        let mut constants = linear.single_row_constants(stream, &targets)?;

        let size = (batching.size)(&constants);
        let local_size = ((size as f64 * design.partition.local_fraction()).ceil() as usize).max(1);
        let blocks =
            BlockSampler::new(&design.device, &design.shards, local_size, design.is_streamed)?;
        let steps_per_epoch = ranks.max_scalar(blocks.blocks_per_epoch() as f64)?;
        constants.batch_size = constants.rows / steps_per_epoch;
        let scheme = if batching.importance {
            let odds =
                targets.iter().map(|t| weighted_squared_norm(t) + constants.mean_squared_norm);
            SamplingScheme::weighted(&design.shards, &odds.collect::<Vec<_>>())?
        } else {
            SamplingScheme::Uniform {
                sampling: batching.sampling,
                fixed: batching.has_fixed_batches,
            }
        };
        let skipping = if batching.may_skip_columns && ranks.is_single_rank() {
            linear.column_skipping(stream, blocks.max_block_rows, constants.batch_size)?
        } else {
            None
        };
        Ok(Self {
            linear,
            constants,
            max_batch_rows: if ranks.is_single_rank() { blocks.max_block_rows } else { size },
            steps_per_epoch: steps_per_epoch as usize,
            blocks,
            scheme,
            batch_size_changed: false,
            seed: batching.seed,
            epochs_drawn: 0,
            skipping,
        })
    }
}

fn weighted_squared_norm(target: &RowTarget) -> f64 {
    f64::from(target.weight) * f64::from(target.squared_norm)
}

impl LinearObjective<'_> {
    /// The targets, with each row's squared preconditioned norm filled in.
    fn targets_with_norms(&self, stream: &mut Stream) -> Result<Vec<RowTarget>> {
        let design = self.design;
        let columns = VectorSpace { classes: 1, ..self.space.clone() };
        let factors =
            columns.upload_per_class(stream, self.preconditioner.by_column.iter().copied())?;
        let norms = &self.scratch.products;
        for shard in &design.shards {
            let out = norms.span(shard.first_row..shard.first_row + shard.rows);
            let product = MatVec::new(shard, factors.all(), out);
            stream.record(Op::MatVec(MatVec { squared: true, ..product }))?;
        }
        let rows = design.targets.iter().zip(stream.fetch(norms.span(0..design.local_rows()))?);
        Ok(rows.map(|(target, squared_norm)| RowTarget { squared_norm, ..*target }).collect())
    }

    /// The constants for batches of one row. The `targets` must have their norms.
    fn single_row_constants(
        &self,
        stream: &mut Stream,
        targets: &[RowTarget],
    ) -> Result<SmoothnessConstants> {
        let design = self.design;
        let rows = design.rows() as f64;
        let norms = || targets.iter().map(weighted_squared_norm);
        let max_squared_norm = design.ranks().max_scalar(norms().fold(1e-30, f64::max))?;
        let mean_squared_norm = (design.ranks().sum_scalar(norms().sum())? / rows).max(1e-30);
        let factors = &self.preconditioner.by_column[..design.features];
        Ok(SmoothnessConstants {
            rows,
            batch_size: 1.0,
            loss_curvature: design.smoothness,
            top_eigenvalue: (1.05 * self.sampled_top_eigenvalue(stream)?)
                .max(max_squared_norm / rows),
            max_squared_norm,
            mean_squared_norm,
            strong_convexity: self.penalty.l2 * factors.iter().copied().fold(f64::MAX, f64::min),
        })
    }

    /// It is `None` unless updating every column would dominate the cost of a step.
    fn column_skipping(
        &self,
        stream: &mut Stream,
        max_batch_rows: usize,
        mean_batch_rows: f64,
    ) -> Result<Option<ColumnSkipping>> {
        let design = self.design;
        let pays = design.width() >= 4096
            && design.width() > 8 * max_batch_rows * design.shards[0].mean_row_len()
            && !self.penalty.is_grouped();
        let Some(counts) = design.sparse_column_counts.as_ref().filter(|_| pays) else {
            return Ok(None);
        };
        // 1 − (1 − count/rows)^batch
        let probability = |&count: &u32| {
            -(mean_batch_rows * (-f64::from(count.max(1)) / design.rows() as f64).ln_1p()).exp_m1()
        };
        let sparse_shards = design.shards.iter().flat_map(|shard| &shard.sparse);
        let longest_row = sparse_shards.map(|sparse| sparse.max_row_len).max().unwrap_or(0);
        Ok(Some(ColumnSkipping {
            max_columns: max_batch_rows.saturating_mul(longest_row).clamp(1, design.width()),
            touch_probabilities: self
                .space
                .upload_per_class(stream, counts.iter().map(probability))?,
        }))
    }
}
