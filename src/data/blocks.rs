//! Mini-batch sampling for a linear model's stochastic solvers. Each batch, or block, lies within one shard.

use std::ops::Range;

use rand::RngExt;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::sampler::group_by_shard;
use crate::counts::part_start;
use crate::device::op::{Block, Shard};
use crate::device::{Buffer, Device, Stream};
use crate::{Error, Result, Sampling};

/// How an epoch's batches are drawn.
pub(crate) enum SamplingScheme {
    /// The rows are shuffled into blocks, and the blocks are drawn. The shuffle is repeated every epoch unless the
    /// blocks are `fixed`.
    Uniform { sampling: Sampling, fixed: bool },
    /// Importance sampling: a shard is drawn, and then rows of that shard, with replacement.
    Weighted { shards: WeightedIndex<f64>, rows_by_shard: Vec<WeightedIndex<f64>> },
}

impl SamplingScheme {
    /// Draws each row with a probability proportional to its entry in `weights`.
    pub fn weighted(shards: &[Shard], weights: &[f64]) -> Result<Self> {
        let by_shard = || shards.iter().map(|shard| &weights[shard.first_row..][..shard.rows]);
        let build = || {
            let rows_by_shard = by_shard().map(WeightedIndex::new).collect::<Result<_, _>>()?;
            WeightedIndex::new(by_shard().map(|weights| weights.iter().sum::<f64>()))
                .map(|shards| Self::Weighted { shards, rows_by_shard })
        };
        build().map_err(|cause| {
            Error::Data(format!("the rows cannot be sampled by their norms: {cause}"))
        })
    }
}

/// Draws each epoch's blocks.
pub(crate) struct BlockSampler {
    shard_ranges: Vec<Range<usize>>,
    /// Every block, in storage order.
    all_blocks: Vec<Block>,
    /// The current epoch's blocks, one for each step.
    pub epoch_blocks: Vec<Block>,
    /// The list of row indices, each counted from the start of its shard.
    host_row_indices: Vec<u32>,
    /// The device's copy of the list of row indices.
    pub row_indices: Buffer,
    pub max_block_rows: usize,
    is_shuffled: bool,
    is_streamed: bool,
}

impl BlockSampler {
    /// Splits each shard into the fewest blocks of at most `batch_size` rows, all of about one size.
    pub fn new(
        device: &Device,
        shards: &[Shard],
        batch_size: usize,
        is_streamed: bool,
    ) -> Result<Self> {
        let shard_ranges: Vec<_> =
            shards.iter().map(|shard| shard.first_row..shard.first_row + shard.rows).collect();
        let mut all_blocks = Vec::new();
        for (shard, rows) in shard_ranges.iter().enumerate() {
            let count = rows.len().div_ceil(batch_size);
            let start = |block: usize| rows.start + part_start(rows.len(), block, count);
            all_blocks.extend(
                (0..count).map(|block| Block { shard, rows: start(block)..start(block + 1) }),
            );
        }
        let host_row_indices: Vec<u32> =
            shard_ranges.iter().flat_map(|rows| 0..rows.len() as u32).collect();
        Ok(Self {
            row_indices: device.alloc(host_row_indices.len())?,
            max_block_rows: all_blocks.iter().map(|block| block.rows.len()).max().unwrap_or(0),
            epoch_blocks: all_blocks.clone(),
            shard_ranges,
            all_blocks,
            host_row_indices,
            is_shuffled: false,
            is_streamed,
        })
    }

    pub fn blocks_per_epoch(&self) -> usize {
        self.all_blocks.len()
    }

    /// Draws the next epoch's blocks, and uploads the row indices if they have changed.
    pub fn draw_epoch(
        &mut self,
        stream: &mut Stream,
        scheme: &SamplingScheme,
        mut rng: Xoshiro256PlusPlus,
    ) -> Result<()> {
        self.epoch_blocks.clone_from(&self.all_blocks);
        match scheme {
            &SamplingScheme::Uniform { sampling, fixed } => {
                let keeps_blocks = fixed || sampling == Sampling::Cyclic;
                if !(self.is_shuffled && keeps_blocks) {
                    self.shuffle_rows(stream, &mut rng)?;
                }
                self.sample_blocks(sampling, &mut rng);
            }
            SamplingScheme::Weighted { shards, rows_by_shard } => {
                for Block { shard, rows } in &mut self.epoch_blocks {
                    *shard = shards.sample(&mut rng);
                    self.host_row_indices[rows.clone()]
                        .fill_with(|| rows_by_shard[*shard].sample(&mut rng) as u32);
                }
                stream.write(self.row_indices.all(), &self.host_row_indices)?;
            }
        }
        if self.is_streamed {
            group_by_shard(&mut self.epoch_blocks, self.shard_ranges.len());
        }
        Ok(())
    }

    fn shuffle_rows(&mut self, stream: &mut Stream, rng: &mut Xoshiro256PlusPlus) -> Result<()> {
        self.is_shuffled = true;
        for range in &self.shard_ranges {
            let rows = &mut self.host_row_indices[range.clone()];
            rows.iter_mut().zip(0..).for_each(|(row, index)| *row = index);
            rows.shuffle(rng);
        }
        stream.write(self.row_indices.all(), &self.host_row_indices)
    }

    fn sample_blocks(&mut self, sampling: Sampling, rng: &mut Xoshiro256PlusPlus) {
        let all = &self.all_blocks;
        match sampling {
            Sampling::WithoutReplacement => self.epoch_blocks.shuffle(rng),
            Sampling::WithReplacement => {
                self.epoch_blocks.fill_with(|| all[rng.random_range(..all.len())].clone())
            }
            Sampling::Cyclic => {}
        }
    }

    /// The index, in storage order, of the block that this step of the epoch takes.
    pub fn block_index(&self, step: usize) -> usize {
        let drawn = &self.epoch_blocks[step];
        self.all_blocks.partition_point(|block| block.rows.start < drawn.rows.start)
    }
}
