//! The loop that applies one rule to one run of values.

use std::ops::Range;

use super::vectorized;
use crate::device::math::clip;
use crate::device::{Now, RuleFormula};

/// What is done to a gradient and a value before the rule sees them.
#[derive(Clone, Copy)]
pub(crate) struct Treatment {
    pub scale: f32,
    pub clip: f32,
    pub factor: f32,
    pub pull: f32,
    pub shrink: f32,
}

/// Which values of a run are stepped.
#[derive(Clone, Copy)]
pub(crate) struct Mask<'a> {
    pub rows: &'a [bool],
    pub width: usize,
    /// The place of the run's first value in the table.
    pub offset: usize,
}

/// The visible stretches of a run of `len` values.
pub(super) fn visible(mask: Option<Mask<'_>>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let Mask { rows, width, offset } =
        mask.unwrap_or(Mask { rows: &[true], width: len.max(1), offset: 0 });
    let first = offset / width;
    let mut next = first * width;
    rows[first..(offset + len).div_ceil(width)].chunk_by(|a, b| a == b).filter_map(move |rows| {
        let start = next;
        next += rows.len() * width;
        rows[0].then(|| start.saturating_sub(offset)..(next - offset).min(len))
    })
}

pub(crate) struct Run<'a> {
    pub values: &'a mut [f32],
    pub gradient: &'a [f32],
    /// Those that the rule does not use are empty.
    pub moments: [&'a mut [f32]; 3],
    pub mask: Option<Mask<'a>>,
}

/// Steps a run, and returns the rule's new carry.
pub(crate) type Sweep = fn(Run<'_>, &[f32; 8], Now, Treatment) -> f32;

pub(crate) fn sweep<F: RuleFormula>(
    mut run: Run<'_>,
    hyper: &[f32; 8],
    mut now: Now,
    treatment: Treatment,
) -> f32 {
    let h: F::Hyper = *bytemuck::from_bytes(&bytemuck::bytes_of(hyper)[..size_of::<F::Hyper>()]);
    let k = F::prepare(&h, &mut now);
    vectorized(
        #[inline(always)]
        || {
            for range in visible(run.mask, run.values.len()) {
                let [a, b, c] = run.moments.each_mut().map(|m| m.get_mut(range.clone()));
                let [a, b, c] = [a, b, c].map(Option::unwrap_or_default);
                let (x, g) = (&mut run.values[range.clone()], &run.gradient[range]);
                step::<F>(x, g, a, b, c, (&h, &k), treatment);
            }
        },
    );
    now.carry
}

/// Takes each slice as an argument of its own, which tells the compiler that none overlap.
#[inline(always)]
fn step<F: RuleFormula>(
    values: &mut [f32],
    gradient: &[f32],
    a: &mut [f32],
    b: &mut [f32],
    c: &mut [f32],
    (h, k): (&F::Hyper, &F::Step),
    treatment: Treatment,
) {
    let Treatment { scale, clip: bound, factor, pull, shrink } = treatment;
    let (len, used) = (values.len(), F::MOMENTS.len());
    let len_of = |moment: usize| if moment < used { len } else { 0 };
    let gradient = &gradient[..len];
    let (a, b, c) = (&mut a[..len_of(0)], &mut b[..len_of(1)], &mut c[..len_of(2)]);
    for i in 0..len {
        let x = values[i];
        let g = clip(gradient[i] * scale, bound) * factor + pull * x;
        let mut s = [
            if used > 0 { a[i] } else { 0.0 },
            if used > 1 { b[i] } else { 0.0 },
            if used > 2 { c[i] } else { 0.0 },
        ];
        values[i] = F::update(x * shrink, g, &mut s, h, k);
        if used > 0 {
            a[i] = flush(s[0]);
        }
        if used > 1 {
            b[i] = flush(s[1]);
        }
        if used > 2 {
            c[i] = flush(s[2]);
        }
    }
}

/// A moment whose gradient stays zero decays into the denormals and never leaves them, and many
/// processors are far slower there.
#[inline(always)]
fn flush(moment: f32) -> f32 {
    if moment.abs() < f32::MIN_POSITIVE { 0.0 } else { moment }
}
