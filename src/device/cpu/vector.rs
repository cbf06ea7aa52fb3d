//! The twins of `shaders/kernels/vector`.

use std::array::from_fn;

use super::memory::write;
use super::vectorized;
use crate::device::op::{Map, Over, Settle, Shrinkage, board};
use crate::device::{Hyper, MapFormula, Site, Values};

const LANES: usize = 16;
/// The longest run that is summed in `f32`.
const BLOCK: usize = 1 << 12;
/// Fewer values than this are mapped sooner than a thread wakes.
const PARALLEL: usize = 1 << 15;

/// Those that are absent are empty.
type Vectors<'a> = [&'a mut [f32]; 7];

pub(crate) struct Job<'a> {
    hyper: Hyper,
    scalars: [f32; board::SHARED],
    penalty: Shrinkage,
    over: Over,
    classes: usize,
    board: &'a [u32],
    /// Where an operator lies on the board, and the vector that it multiplies.
    gathered: Option<(usize, &'a [f32])>,
}

pub(crate) type RunMap = fn(&Job<'_>, Vectors<'_>, usize) -> [f64; 4];

pub(super) fn map(op: &Map<'_>) {
    let mut words = write(op.board);
    let mut guards = op.vectors.map(|vector| vector.map(|span| (write(span.buffer), span.range())));
    let mut vectors = guards.each_mut().map(|guard| match guard {
        Some((words, range)) => &mut words[range.clone()],
        None => &mut [],
    });
    let job = Job {
        hyper: op.kernel.hyper,
        scalars: from_fn(|slot| words[slot]),
        penalty: op.penalty,
        over: op.over,
        classes: op.classes,
        board: bytemuck::cast_slice(&words),
        gathered: op.operator.map(|operator| (operator.at, &*std::mem::take(&mut vectors[6]))),
    };
    let sums = (op.kernel.run)(&job, vectors, op.len());
    if let Some(bank) = op.bank {
        leave_totals(&mut words, bank, sums);
    }
}

/// Fills a bank as one workgroup would.
pub(super) fn leave_totals(words: &mut [f32], bank: usize, sums: [f64; 4]) {
    words[board::PARTIALS + bank * board::BANK + 4..][..4]
        .copy_from_slice(&sums.map(|sum| sum as f32));
}

pub(super) fn settle(op: &Settle<'_>) {
    let mut words = write(op.board);
    let totals =
        [0, 1].map(|bank| from_fn(|i| words[board::PARTIALS + bank * board::BANK + 4 + i]));
    (op.kernel.run)(&op.kernel.hyper, totals, &mut words);
}

pub(super) fn plus(a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
    from_fn(|i| a[i] + b[i])
}

pub(crate) fn run_map<F: MapFormula>(
    job: &Job<'_>,
    mut vectors: Vectors<'_>,
    len: usize,
) -> [f64; 4] {
    let (formula, mut sums): (F, _) = (job.hyper.get(), [0.0; 4]);
    let (list, classes) = (&job.board[board::LIST..], job.classes);
    let mut visit = |index: usize, pull: [f32; 2], keep: bool| {
        let mut v: Values = from_fn(|which| vectors[which].get(index).copied().unwrap_or(0.0));
        job.gather(index, &mut v[6..]);
        let mut site = Site { group_pull: pull, ..job.site(index < job.penalty.penalized) };
        let terms = formula.apply(&mut v, &mut site);
        if keep {
            sums = plus(sums, terms.map(f64::from));
            for which in (0..7).filter(|which| F::WRITTEN >> which & 1 != 0) {
                vectors[which].get_mut(index).into_iter().for_each(|value| *value = v[which]);
            }
        }
        site.group_squares
    };
    match job.over {
        Over::All => return sweep::<F>(job, vectors, 0, len),
        Over::Columns { .. } => {
            for first in
                list[1..][..list[0] as usize].iter().map(|&column| column as usize * classes)
            {
                (first..first + classes).for_each(|index| _ = visit(index, [0.0; 2], true));
            }
        }
        Over::Groups { count, normed } => {
            for (group, ends) in list[1..count + 2].windows(2).enumerate() {
                let members =
                    list[ends[0] as usize..ends[1] as usize].iter().map(|&index| index as usize);
                let mut pull = [0.0; 2];
                if group < normed {
                    let squares = members.clone().map(|index| visit(index, [0.0; 2], false));
                    let squares = squares.fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
                    pull =
                        squares.map(|squares: f32| job.penalty.radius / squares.sqrt().max(1e-25));
                }
                members.for_each(|index| _ = visit(index, pull, true));
            }
        }
    }
    sums
}

impl Job<'_> {
    /// Fills `to` with the operator's products from index `first` on, if there is an operator.
    #[inline(always)]
    fn gather(&self, first: usize, to: &mut [f32]) {
        let Some((at, from)) = self.gathered else { return };
        let (mut row, mut class) = (at + first / self.classes, first % self.classes);
        for to in to {
            let pairs = &self.board[self.board[row] as usize..self.board[row + 1] as usize];
            let term = |&[column, value]: &[u32; 2]| {
                f32::from_bits(value) * from[column as usize * self.classes + class]
            };
            *to = pairs.as_chunks().0.iter().map(term).sum();
            (row, class) = if class + 1 == self.classes { (row + 1, 0) } else { (row, class + 1) };
        }
    }

    #[inline(always)]
    fn site(&self, penalized: bool) -> Site<'_> {
        let penalty = if penalized { self.penalty } else { Shrinkage::NONE };
        Site { scalars: &self.scalars, penalty, group_squares: [0.0; 2], group_pull: [0.0; 2] }
    }
}

/// Maps `len` values, the first of which has index `first`.
fn sweep<F: MapFormula>(
    job: &Job<'_>,
    mut vectors: Vectors<'_>,
    first: usize,
    len: usize,
) -> [f64; 4] {
    let penalized = job.penalty.penalized.saturating_sub(first);
    let at = match penalized {
        _ if len > BLOCK => (len / 2).next_multiple_of(LANES),
        1.. if penalized < len => penalized,
        _ => {
            return vectorized(
                #[inline(always)]
                || block::<F>(job, vectors, (first, len), penalized > 0),
            );
        }
    };
    let rest = vectors.each_mut().map(|vector| vector.split_off_mut(at..).unwrap_or_default());
    let halves =
        (|| sweep::<F>(job, vectors, first, at), || sweep::<F>(job, rest, first + at, len - at));
    let (head, tail) =
        if len >= PARALLEL { rayon::join(halves.0, halves.1) } else { (halves.0(), halves.1()) };
    plus(head, tail)
}

/// Copies a register's worth of each vector in and out, which shows the compiler that none overlap.
#[inline(always)]
fn block<F: MapFormula>(
    job: &Job<'_>,
    vectors: Vectors<'_>,
    (first, len): (usize, usize),
    penalized: bool,
) -> [f64; 4] {
    let (formula, mut sums): (F, _) = (job.hyper.get(), [[0.0; LANES]; 4]);
    for start in (0..len).step_by(LANES) {
        let (count, mut lanes) = (LANES.min(len - start), [[0.0; LANES]; 7]);
        for (lanes, vector) in lanes.iter_mut().zip(&vectors) {
            match vector.get(start..).unwrap_or_default() {
                rest if rest.len() >= LANES => lanes.copy_from_slice(&rest[..LANES]),
                rest => lanes.iter_mut().zip(rest).for_each(|(lane, value)| *lane = *value),
            }
        }
        job.gather(first + start, &mut lanes[6][..count]);
        for lane in 0..LANES {
            let mut v: Values = from_fn(|which| lanes[which][lane]);
            let terms = formula.apply(&mut v, &mut job.site(penalized));
            (0..7).for_each(|which| lanes[which][lane] = v[which]);
            (0..4).for_each(|i| sums[i][lane] += if lane < count { terms[i] } else { 0.0 });
        }
        for which in (0..7).filter(|which| F::WRITTEN >> which & 1 != 0) {
            match vectors[which].get_mut(start..).unwrap_or_default() {
                rest if rest.len() >= LANES => rest[..LANES].copy_from_slice(&lanes[which]),
                rest => rest.iter_mut().zip(lanes[which]).for_each(|(value, lane)| *value = lane),
            }
        }
    }
    sums.map(|lanes| lanes.iter().sum::<f32>().into())
}
