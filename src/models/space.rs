//! The vectors that a solver works on, and the scalars that steer it.

use bytemuck::{Pod, Zeroable};

use super::Penalty;
use crate::device::op::{Map, Op, Over, Settle, Shrinkage, board};
use crate::device::{
    Buffer, Device, MapFormula, MapKernel, SettleKernel, Site, Source, Span, Stream, Values,
};
use crate::storage::Keeper;
use crate::{Ranks, Result};

/// Vectors of one length, under a penalty, with a board.
#[derive(Clone)]
pub(crate) struct Space {
    pub device: Device,
    pub len: usize,
    /// The indices of each column.
    pub classes: usize,
    pub board: Buffer,
    pub shrinkage: Shrinkage,
    /// How a proximal step goes over the indices.
    pub over: Over,
}

impl Space {
    /// The penalty reaches the leading `features`, of `classes` indices each.
    pub fn new(
        device: &Device,
        stream: &mut Stream,
        len: usize,
        penalty: &Penalty,
        (features, classes): (usize, usize),
    ) -> Result<Self> {
        let (over, list) = penalty.group_list(len, classes);
        let shrinkage = penalty.shrinkage(features * classes);
        Ok(Self { over, ..Self::with_board(device, stream, (len, classes), shrinkage, &list)? })
    }

    /// With `words` at its board's list.
    pub fn with_board(
        device: &Device,
        stream: &mut Stream,
        (len, classes): (usize, usize),
        shrinkage: Shrinkage,
        words: &[u32],
    ) -> Result<Self> {
        // Without groups, the list has room for every column.
        let board = device.alloc(board::LIST + words.len().max(1 + len / classes))?;
        stream.write(board.span(board::LIST..board::LIST + words.len()), words)?;
        let space =
            Self { device: device.clone(), len, classes, board, shrinkage, over: Over::All };
        space.set(stream, board::ONE, 1.0).map(|()| space)
    }

    /// Uploads each column's value once for each class.
    pub fn spread(&self, stream: &mut Stream, values: impl Iterator<Item = f64>) -> Result<Buffer> {
        let words = values.flat_map(|value| std::iter::repeat_n(value as f32, self.classes));
        self.device.upload(stream, &words.collect::<Vec<_>>())
    }

    /// `N` vectors of zeros.
    pub fn vectors<const N: usize>(&self) -> Result<[Buffer; N]> {
        let all: Vec<_> = (0..N).map(|_| self.device.alloc(self.len)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|index| all[index].clone()))
    }

    pub fn set(&self, stream: &mut Stream, slot: usize, value: f32) -> Result<()> {
        stream.write(self.board.span(slot..slot + 1), &[value])
    }

    /// Waits for a scalar.
    pub fn get(&self, stream: &mut Stream, slot: usize) -> Result<f32> {
        Ok(stream.fetch(self.board.span(slot..slot + 1))?[0])
    }

    /// Waits for the scalars that all formulas share.
    pub fn scalars(&self, stream: &mut Stream) -> Result<Vec<f32>> {
        stream.fetch(self.board.span(0..board::SHARED))
    }

    /// The scalars. Nothing else on a board outlasts a step.
    pub fn keep(&self, keeper: &mut Keeper<'_>) -> Result<()> {
        keeper.span("board", self.board.span(0..board::PARTIALS))
    }

    /// A map of every index that keeps no sums.
    pub fn map<'a>(&'a self, kernel: impl Into<MapKernel>, given: &[Option<Span<'a>>]) -> Map<'a> {
        let vectors = std::array::from_fn(|index| given.get(index).copied().flatten());
        Map {
            kernel: kernel.into(),
            vectors,
            penalty: self.shrinkage,
            over: Over::All,
            classes: self.classes,
            pending: None,
            operator: None,
            board: &self.board,
            bank: None,
        }
    }

    /// `to = keep·to + add·from`.
    pub fn combine(
        &self,
        stream: &mut Stream,
        to: Span<'_>,
        how: Combine,
        from: Span<'_>,
    ) -> Result<()> {
        stream.record(Op::Map(self.map(how, &[Some(to), Some(from)])))
    }

    /// `to = left ⊙ right`.
    pub fn multiply(
        &self,
        stream: &mut Stream,
        to: Span<'_>,
        left: Span<'_>,
        right: Span<'_>,
    ) -> Result<()> {
        let how = Combine { weighted: 1, ..Combine::new(0.0, 1.0) };
        stream.record(Op::Map(self.map(how, &[to, left, right].map(Some))))
    }

    /// `to = left − right`.
    pub fn subtract(
        &self,
        stream: &mut Stream,
        to: Span<'_>,
        left: Span<'_>,
        right: Span<'_>,
    ) -> Result<()> {
        let how = Combine { other: -1.0, ..Combine::new(0.0, 1.0) };
        stream.record(Op::Map(self.map(how, &[Some(to), Some(left), None, Some(right)])))
    }

    /// `to = base + along` times the board's scalar in `slot`.
    pub fn add_scaled(
        &self,
        stream: &mut Stream,
        to: Span<'_>,
        base: Span<'_>,
        slot: usize,
        along: Span<'_>,
    ) -> Result<()> {
        let how = Combine { other: 1.0, ..Combine::new(0.0, 1.0).adding(slot) };
        stream.record(Op::Map(self.map(how, &[Some(to), Some(along), None, Some(base)])))
    }

    /// A map that leaves a·b, l2·a·a, l2·a·c and a·(b − c) in a bank.
    pub fn dots<'a>(
        &'a self,
        bank: usize,
        a: Span<'a>,
        b: Span<'a>,
        c: Option<Span<'a>>,
    ) -> Map<'a> {
        Map { bank: Some(bank), ..self.map(Dot::zeroed(), &[Some(a), Some(b), c]) }
    }

    /// Leaves a·b in the first bank.
    pub fn dot(&self, stream: &mut Stream, a: Span<'_>, b: Span<'_>) -> Result<()> {
        stream.record(Op::Map(self.dots(0, a, b, None)))
    }

    /// Makes a bank hold the totals of all ranks'.
    pub fn pool_bank(&self, stream: &mut Stream, ranks: &Ranks, bank: usize) -> Result<()> {
        let start = board::PARTIALS + bank * board::BANK;
        let words = stream.fetch(self.board.span(start..start + board::BANK))?;
        let groups = words[4..].chunks_exact(4).take((words[0].to_bits() as usize).max(1));
        let own = std::array::from_fn(|at| groups.clone().map(|sums| f64::from(sums[at])).sum());
        let totals: [f64; 4] = ranks.totals(own)?;
        let one_group = [[1, 0, 0, 0], totals.map(|total| (total as f32).to_bits())];
        stream.write(self.board.span(start..start + 8), &one_group)
    }

    pub fn settle(&self, stream: &mut Stream, kernel: impl Into<SettleKernel>) -> Result<()> {
        stream.record(Op::Settle(Settle { kernel: kernel.into(), board: &self.board }))
    }
}

pub(super) fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// The board's list for [`Over::Groups`], in which every other index is a group of its own. With
/// or without groups it starts with a spare word, which sparse batches overwrite.
pub(super) fn group_list(
    len: usize,
    groups: impl Iterator<Item: Iterator<Item = usize>>,
) -> (Over, Vec<u32>) {
    let (mut indices, mut ends, mut free) = (Vec::new(), vec![0], vec![true; len]);
    for members in groups {
        indices.extend(members.inspect(|&index| free[index] = false));
        ends.push(indices.len());
    }
    let normed = ends.len() - 1;
    if normed == 0 {
        return (Over::All, vec![0]);
    }
    for index in (0..len).filter(|&index| free[index]) {
        indices.push(index);
        ends.push(indices.len());
    }
    let count = ends.len() - 1;
    let list = [0].into_iter().chain(ends.into_iter().map(|end| end + count + 2)).chain(indices);
    (Over::Groups { count, normed }, list.map(|word| word as u32).collect())
}

/// The factors of [`Space::combine`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Combine {
    keep: f32,
    keep_slot: u32,
    add: f32,
    add_slot: u32,
    weighted: u32,
    other: f32,
}

impl Combine {
    pub fn new(keep: f32, add: f32) -> Self {
        let one = board::ONE as u32;
        Self { keep, keep_slot: one, add, add_slot: one, ..Self::zeroed() }
    }

    /// Multiplies `keep` by a scalar of the board.
    pub fn keeping(self, slot: usize) -> Self {
        Self { keep_slot: slot as u32, ..self }
    }

    /// Multiplies `add` by a scalar of the board.
    pub fn adding(self, slot: usize) -> Self {
        Self { add_slot: slot as u32, ..self }
    }
}

impl MapFormula for Combine {
    const SOURCE: Source = wgsl!("steps/combine");
    const WRITTEN: u32 = 1;

    #[inline(always)]
    fn apply(&self, v: &mut Values, site: &mut Site<'_>) -> [f32; 4] {
        let kept =
            if self.keep == 0.0 { 0.0 } else { self.keep * site.scalar(self.keep_slot) * v[0] };
        let added = self.add
            * site.scalar(self.add_slot)
            * v[1]
            * if self.weighted != 0 { v[2] } else { 1.0 };
        v[0] = kept + added + self.other * v[3];
        [0.0; 4]
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Dot {
    unused: u32,
}

impl MapFormula for Dot {
    const SOURCE: Source = wgsl!("steps/dot");
    const WRITTEN: u32 = 0;

    #[inline(always)]
    fn apply(&self, v: &mut Values, site: &mut Site<'_>) -> [f32; 4] {
        let l2 = site.penalty.l2;
        [v[0] * v[1], v[0] * (l2 * v[0]), v[0] * (l2 * v[2]), v[0] * (v[1] - v[2])]
    }
}
