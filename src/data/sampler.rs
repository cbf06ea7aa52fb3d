//! Drawing batches. All draws are made on the host, so every backend sees the same ones.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Sampling, Shards};
use crate::device::{Buffer, Device, Span, Stream};
use crate::ranks::Share;
use crate::{Ranks, Result};

/// The uses of a run's seed. Each has a sequence of its own.
#[derive(Clone, Copy)]
pub(crate) enum Draw {
    Weights,
    Split,
    Placement,
    Noise,
    Epoch(usize),
    /// The length of the stage that ends with this epoch.
    Stage(usize),
}

pub(crate) fn generator(seed: u64, draw: Draw) -> Xoshiro256PlusPlus {
    let sequence: u64 = match draw {
        Draw::Weights => 0,
        Draw::Split => 1,
        Draw::Placement => 2,
        Draw::Noise => 1 << 63,
        Draw::Epoch(epoch) => 3 + epoch as u64,
        Draw::Stage(epoch) => u64::MAX - epoch as u64,
    };
    Xoshiro256PlusPlus::seed_from_u64(seed ^ sequence.wrapping_mul(0xd134_2543_de82_ef95))
}

/// Brings together the runs of each shard, with the shards in the order that they first appear.
pub(super) fn group_by_shard(runs: &mut [(usize, Range<usize>)], shards: usize) {
    let mut firsts = vec![0; shards];
    runs.iter().enumerate().rev().for_each(|(index, (shard, _))| firsts[*shard] = index);
    runs.sort_by_key(|(shard, _)| firsts[*shard]);
}

/// A shard's rows in the order that they are visited.
struct Visits {
    places: Range<usize>,
    /// Those that this rank holds, on the host and on the device, and which of the visits they are.
    rows: Vec<u32>,
    buffer: Buffer,
    own: Share,
}

/// One pass over the rows of all ranks, in batches.
pub(crate) struct Order {
    device: Device,
    share: Share,
    batch: usize,
    is_streamed: bool,
    shards: Vec<Visits>,
    /// Runs of those visits. A batch is one of these, unless it is larger than a shard.
    pieces: Vec<(usize, Range<usize>)>,
    /// Where each batch's pieces start, and where the last one's end.
    starts: Vec<usize>,
}

/// The rows of one step.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    order: &'a Order,
    pieces: &'a [(usize, Range<usize>)],
}

/// The rows that a batch takes from this rank's part of one shard, counted from that part's start.
#[derive(Clone, Copy)]
pub(crate) struct Segment<'a> {
    pub shard: usize,
    pub rows: &'a [u32],
    /// `rows` on the device.
    pub order: Span<'a>,
}

impl Order {
    /// An order with no batches until it is arranged.
    pub fn new(device: &Device, shards: &Shards, batch: usize) -> Result<Self> {
        let visits = |places: Range<usize>| {
            let (own, len) = (Share::whole(0), shards.share.within(places.clone()).len());
            Ok(Visits { places, rows: Vec::with_capacity(len), buffer: device.alloc(len)?, own })
        };
        Ok(Self {
            device: device.clone(),
            share: shards.share.clone(),
            batch: batch.min(shards.rows()),
            is_streamed: shards.are_streamed,
            shards: shards.ranges().map(visits).collect::<Result<_>>()?,
            pieces: Vec::new(),
            starts: vec![0],
        })
    }

    /// Visits every row once, as stored.
    pub fn keep_as_stored(&mut self, stream: &mut Stream) -> Result<()> {
        self.arrange(stream, None, false)
    }

    /// Draws an epoch's batches, within and between shards.
    pub fn draw(
        &mut self,
        stream: &mut Stream,
        (sampling, seed): (Sampling, u64),
        epoch: usize,
    ) -> Result<()> {
        let random =
            generator(seed, Draw::Epoch(if sampling == Sampling::Cyclic { 1 } else { epoch }));
        self.arrange(stream, Some(random), sampling == Sampling::WithReplacement)
    }

    /// A short batch comes last.
    fn arrange(
        &mut self,
        stream: &mut Stream,
        mut random: Option<Xoshiro256PlusPlus>,
        replaces: bool,
    ) -> Result<()> {
        let mut runs = Vec::new();
        for (shard, Visits { places, rows, buffer, own }) in self.shards.iter_mut().enumerate() {
            let len = places.len();
            rows.clear();
            rows.extend(0..len as u32);
            match &mut random {
                Some(random) if replaces => rows.fill_with(|| random.random_range(..len as u32)),
                Some(random) => rows.shuffle(random),
                None => {}
            }
            *own = self.share.narrow((places.start, len), rows);
            // With replacement, a rank's rows may be drawn more often than it has rows.
            if rows.len() > buffer.len() {
                *buffer = self.device.alloc(rows.len().next_power_of_two().min(len))?;
            }
            stream.write(buffer.span(0..rows.len()), rows)?;
            let starts = (0..len).step_by(self.batch);
            runs.extend(starts.map(|start| (shard, start..len.min(start + self.batch))));
        }
        random.iter_mut().for_each(|random| runs.shuffle(random));
        if self.is_streamed {
            group_by_shard(&mut runs, self.shards.len());
        }
        runs.sort_by_key(|(_, run)| run.len() < self.batch);
        self.cut(runs);
        Ok(())
    }

    fn cut(&mut self, runs: Vec<(usize, Range<usize>)>) {
        self.pieces.clear();
        self.starts.clear();
        let mut room = 0;
        for (shard, mut run) in runs {
            while !run.is_empty() {
                if room == 0 {
                    self.starts.push(self.pieces.len());
                    room = self.batch;
                }
                let taken = room.min(run.len());
                self.pieces.push((shard, run.start..run.start + taken));
                run.start += taken;
                room -= taken;
            }
        }
        self.starts.push(self.pieces.len());
    }

    pub fn ranks(&self) -> &Ranks {
        &self.share.ranks
    }

    pub fn batch(&self, index: usize) -> Batch<'_> {
        Batch { order: self, pieces: &self.pieces[self.starts[index]..self.starts[index + 1]] }
    }

    pub fn batches(&self) -> impl ExactSizeIterator<Item = Batch<'_>> {
        (0..self.starts.len() - 1).map(|index| self.batch(index))
    }
}

impl<'a> Batch<'a> {
    pub fn ranks(self) -> &'a Ranks {
        self.order.ranks()
    }

    /// The rows of all ranks.
    pub fn len(self) -> usize {
        self.pieces.iter().map(|(_, run)| run.len()).sum()
    }

    pub fn has_own_rows(self) -> bool {
        self.segments(usize::MAX).next().is_some()
    }

    /// This rank's rows of the batch, which may be none, in parts of at most `most`.
    pub fn segments(self, most: usize) -> impl Iterator<Item = Segment<'a>> {
        self.pieces.iter().flat_map(move |(shard, run)| {
            let Visits { rows, buffer, own, .. } = &self.order.shards[*shard];
            let run = own.within(run.clone());
            run.clone().step_by(most).map(move |start| {
                let part = start..start + most.min(run.end - start);
                Segment { shard: *shard, rows: &rows[part.clone()], order: buffer.span(part) }
            })
        })
    }

    /// The batch of a data set that has one shard.
    pub fn whole(self) -> Segment<'a> {
        debug_assert_eq!(self.pieces.len(), 1);
        self.segments(usize::MAX).next().expect("a batch has rows")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows of each batch, for shards of at most 100 rows.
    fn draw(rows: usize, batch: usize, epoch: usize) -> Vec<Vec<Vec<usize>>> {
        let device = Device::cpu();
        let shards = Shards::fitting(400, rows, 4, batch).unwrap();
        let firsts: Vec<_> = shards.ranges().map(|range| range.start).collect();
        assert!(shards.ranges().all(|range| range.len() <= 100));
        let mut order = Order::new(&device, &shards, batch).unwrap();
        order.draw(&mut device.stream(), (Sampling::default(), 7), epoch).unwrap();
        let rows =
            |s: Segment<'_>| s.rows.iter().map(|&row| firsts[s.shard] + row as usize).collect();
        order.batches().map(|batch| batch.segments(usize::MAX).map(rows).collect()).collect()
    }

    #[test]
    fn an_epoch_visits_each_row_once_with_only_the_last_batch_short() {
        for (rows, batch) in [(1, 1), (99, 7), (250, 32), (301, 100), (450, 170), (450, 999)] {
            let batches = draw(rows, batch, 0);
            let sizes: Vec<_> = batches.iter().map(|batch| batch.concat().len()).collect();
            assert_eq!(sizes.len(), rows.div_ceil(batch));
            assert!(sizes[..sizes.len() - 1].iter().all(|&size| size == batch));
            assert!(batch > 100 || batches.iter().all(|segments| segments.len() == 1));
            let mut seen = batches.concat().concat();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..rows));
        }
    }

    #[test]
    fn each_epoch_has_its_own_repeatable_order() {
        assert_eq!(draw(250, 32, 3), draw(250, 32, 3));
        assert_ne!(draw(250, 32, 3), draw(250, 32, 4));
    }
}
