//! The batches of a linear model's stochastic solvers. Each lies within one table.

use std::ops::Range;

use rand::RngExt;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::device::op::{Block, Table};
use crate::device::{Buffer, Device, Stream};
use crate::{Error, Result, Sampling};

/// How an epoch's batches are drawn.
pub(crate) enum Scheme {
    /// The rows are shuffled into blocks, every epoch unless those are `fixed`, and the blocks are drawn.
    Uniform { sampling: Sampling, fixed: bool },
    /// A table is drawn, and then its rows, with replacement.
    Weighted { tables: WeightedIndex<f64>, rows: Vec<WeightedIndex<f64>> },
}

impl Scheme {
    /// Draws each row in proportion to its entry in `odds`.
    pub fn weighted(tables: &[Table], odds: &[f64]) -> Result<Self> {
        let odds = || tables.iter().map(|table| &odds[table.first_row..][..table.rows]);
        let build = || {
            let rows = odds().map(WeightedIndex::new).collect::<Result<_, _>>()?;
            WeightedIndex::new(odds().map(|odds| odds.iter().sum::<f64>()))
                .map(|tables| Self::Weighted { tables, rows })
        };
        build().map_err(|cause| {
            Error::Data(format!("the rows cannot be sampled by their norms: {cause}"))
        })
    }
}

/// Each table is cut into the fewest blocks of at most a batch, all of about one size.
pub(crate) struct Blocks {
    tables: Vec<Range<usize>>,
    cut: Vec<Block>,
    /// The epoch's.
    pub drawn: Vec<Block>,
    /// Counted from their table's start; on the host and on the device.
    rows: Vec<u32>,
    pub list: Buffer,
    /// The most rows in a block.
    pub largest: usize,
    shuffled: bool,
    are_streamed: bool,
}

impl Blocks {
    pub fn new(
        device: &Device,
        tables: &[Table],
        batch: usize,
        are_streamed: bool,
    ) -> Result<Self> {
        let tables: Vec<_> =
            tables.iter().map(|table| table.first_row..table.first_row + table.rows).collect();
        let mut cut = Vec::new();
        for (table, rows) in tables.iter().enumerate() {
            let count = rows.len().div_ceil(batch);
            let start = |block: usize| rows.start + rows.len() * block / count;
            cut.extend((0..count).map(|block| (table, start(block)..start(block + 1))));
        }
        let rows: Vec<u32> = tables.iter().flat_map(|rows| 0..rows.len() as u32).collect();
        Ok(Self {
            list: device.alloc(rows.len())?,
            largest: cut.iter().map(|(_, run)| run.len()).max().unwrap_or(0),
            drawn: cut.clone(),
            tables,
            cut,
            rows,
            shuffled: false,
            are_streamed,
        })
    }

    /// The blocks in an epoch.
    pub fn count(&self) -> usize {
        self.cut.len()
    }

    pub fn draw(
        &mut self,
        stream: &mut Stream,
        scheme: &Scheme,
        random: Xoshiro256PlusPlus,
    ) -> Result<()> {
        self.deal(stream, scheme, random)?;
        if self.are_streamed {
            super::sampler::group_by_shard(&mut self.drawn, self.tables.len());
        }
        Ok(())
    }

    fn deal(
        &mut self,
        stream: &mut Stream,
        scheme: &Scheme,
        mut random: Xoshiro256PlusPlus,
    ) -> Result<()> {
        self.drawn.clone_from(&self.cut);
        let (sampling, fixed) = match *scheme {
            Scheme::Uniform { sampling, fixed } => {
                (sampling, fixed || sampling == Sampling::Cyclic)
            }
            Scheme::Weighted { ref tables, ref rows } => {
                for (table, run) in &mut self.drawn {
                    *table = tables.sample(&mut random);
                    self.rows[run.clone()].fill_with(|| rows[*table].sample(&mut random) as u32);
                }
                return stream.write(self.list.all(), &self.rows);
            }
        };
        if !(std::mem::replace(&mut self.shuffled, true) && fixed) {
            for table in &self.tables {
                let rows = &mut self.rows[table.clone()];
                rows.iter_mut().zip(0..).for_each(|(row, index)| *row = index);
                rows.shuffle(&mut random);
            }
            stream.write(self.list.all(), &self.rows)?;
        }
        match sampling {
            Sampling::WithoutReplacement => self.drawn.shuffle(&mut random),
            Sampling::WithReplacement => {
                self.drawn.fill_with(|| self.cut[random.random_range(..self.cut.len())].clone())
            }
            Sampling::Cyclic => {}
        }
        Ok(())
    }

    /// Which of the blocks the epoch's step `index` takes.
    pub fn place(&self, index: usize) -> usize {
        self.cut.partition_point(|(_, run)| run.start < self.drawn[index].1.start)
    }
}
