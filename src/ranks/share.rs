//! Which of a list of rows one rank holds.
//!
//! Every rank draws the same splits, orders and batches of the whole list, and takes its own rows of
//! them. So a run, and its checkpoint, are the same for any number of ranks.

use std::ops::Range;
use std::sync::Arc;

use super::Ranks;
use crate::Result;

#[derive(Clone, Debug)]
pub(crate) struct Share {
    pub ranks: Ranks,
    /// The rows of all ranks.
    pub total: usize,
    /// The place of each of its own in the list, rising, unless it holds them all.
    places: Option<Arc<[u32]>>,
}

impl Share {
    pub fn whole(total: usize) -> Self {
        Self { ranks: Ranks::default(), total, places: None }
    }

    pub fn new(ranks: &Ranks, total: usize, places: impl Iterator<Item = usize>) -> Self {
        let places = (!ranks.is_alone()).then(|| places.map(|place| place as u32).collect());
        Self { ranks: ranks.clone(), total, places }
    }

    /// A list with one row for each rank.
    pub fn by_rank(ranks: &Ranks) -> Self {
        Self::new(ranks, ranks.count(), [ranks.rank()].into_iter())
    }

    pub fn own(&self) -> usize {
        self.places.as_ref().map_or(self.total, |places| places.len())
    }

    /// Its part of the rows.
    pub fn fraction(&self) -> f64 {
        self.own() as f64 / self.total as f64
    }

    pub fn place(&self, own: usize) -> usize {
        self.places.as_ref().map_or(own, |places| places[own] as usize)
    }

    /// Its own rows among these places.
    pub fn within(&self, places: Range<usize>) -> Range<usize> {
        let before = |end: usize| match &self.places {
            Some(places) => places.partition_point(|&place| (place as usize) < end),
            None => end.min(self.total),
        };
        before(places.start)..before(places.end)
    }

    /// Takes a new list of places, each counted from `first`, to its own rows in that order, counted from
    /// the first that it holds of `first..first + len`. Also gives its share of the new list.
    pub fn narrow(&self, (first, len): (usize, usize), list: &mut Vec<u32>) -> Self {
        if self.places.is_none() {
            return Self { total: list.len(), ..self.clone() };
        }
        let (mut own_at, total) = (vec![None; len], list.len());
        (self.within(first..first + len).zip(0..))
            .for_each(|(own, index)| own_at[self.place(own) - first] = Some(index));
        let kept =
            list.iter().enumerate().filter_map(|(at, &old)| Some((at, own_at[old as usize]?)));
        let (places, rows): (Vec<_>, Vec<u32>) = kept.unzip();
        *list = rows;
        Self::new(&self.ranks, total, places.into_iter())
    }

    /// The values of all rows, from `width` for each of its own.
    pub fn spread(&self, own: Vec<f32>, width: usize) -> Result<Vec<f32>> {
        if self.places.is_none() || width == 0 {
            return Ok(own);
        }
        let mut all = vec![0.0; self.total * width];
        for (row, values) in own.chunks_exact(width).enumerate() {
            all[self.place(row) * width..][..width].copy_from_slice(values);
        }
        self.ranks.sum_words(&mut all).map(|()| all)
    }

    /// The reverse of [`spread`](Self::spread).
    pub fn pick(&self, all: Vec<f32>, width: usize) -> Vec<f32> {
        let Some(places) = &self.places else { return all };
        places.iter().flat_map(|&place| &all[place as usize * width..][..width]).copied().collect()
    }
}
