//! A matrix product on one thread, for the skinny shapes of training.
//!
//! GEMM crates copy both operands into room from the heap on every call. Here the left one is read
//! where it lies, and a panel of the right one is copied to the stack only if it must be.

use std::mem::MaybeUninit;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use pulp::Simd;

use crate::memory::prefetch_at;

/// The rows of sums that stay in registers.
const ROWS: usize = 6;
/// The terms that are summed in one go.
const DEPTH: usize = 256;
/// The most columns in a panel: four of the widest registers.
const WIDTH: usize = 64;

#[repr(align(64))]
struct Panel([MaybeUninit<f32>; DEPTH * WIDTH]);

/// What becomes of a product.
#[derive(Clone, Copy)]
pub(super) enum Ending<'a> {
    Replace,
    Add,
    /// It replaces the output, plus this in every row.
    Plus(&'a [f32]),
    /// It replaces the output, times these values, which are laid out alike.
    Times(ArrayView2<'a, f32>),
}

impl Ending<'_> {
    pub fn adding(adds: bool) -> Self {
        if adds { Self::Add } else { Self::Replace }
    }
}

/// Puts `a · b` into `out`, whose rows must be contiguous.
pub(super) fn multiply(
    out: ArrayViewMut2<'_, f32>,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    how: Ending<'_>,
) {
    assert_eq!((out.dim(), a.ncols()), ((a.nrows(), b.ncols()), b.nrows()));
    assert!(a.ncols() > 0 && (out.ncols() <= 1 || out.strides()[1] == 1));
    if let Ending::Plus(row) = how {
        assert!(row.len() >= out.ncols());
    }
    if let Ending::Times(by) = how {
        assert!(a.ncols() <= DEPTH && by.dim() == out.dim() && by.strides() == out.strides());
    }
    pulp::Arch::new().dispatch(Product { out, a, b, how });
}

struct Product<'o, 'a, 'b, 'h> {
    out: ArrayViewMut2<'o, f32>,
    a: ArrayView2<'a, f32>,
    b: ArrayView2<'b, f32>,
    how: Ending<'h>,
}

impl pulp::WithSimd for Product<'_, '_, '_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (lanes, mut panel) = (S::F32_LANES, Panel([MaybeUninit::uninit(); DEPTH * WIDTH]));
        let width = lanes * if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
        let depth = self.a.ncols().div_ceil(self.a.ncols().div_ceil(DEPTH));
        let terms =
            self.a.axis_chunks_iter(Axis(1), depth).zip(self.b.axis_chunks_iter(Axis(0), depth));
        for (round, (a, b)) in terms.enumerate() {
            let columns = self
                .out
                .axis_chunks_iter_mut(Axis(1), width)
                .zip(b.axis_chunks_iter(Axis(1), width));
            for (index, (out, b)) in columns.enumerate() {
                let registers = b.ncols().div_ceil(lanes);
                let next = Next::after(b, self.b.ncols() > (index + 1) * width);
                let b = match b.to_slice() {
                    Some(values) if b.ncols() == registers * lanes => values,
                    _ => pack(simd, b, registers * lanes, &mut panel),
                };
                let how = match self.how {
                    Ending::Times(by) => Ending::Times(by.split_at(Axis(1), index * width).1),
                    _ if round > 0 => Ending::Add,
                    Ending::Plus(row) => Ending::Plus(&row[index * width..]),
                    how => how,
                };
                match registers {
                    1 => strip::<S, 1>(simd, out, a, (b, next), how),
                    2 => strip::<S, 2>(simd, out, a, (b, next), how),
                    3 => strip::<S, 3>(simd, out, a, (b, next), how),
                    _ => strip::<S, 4>(simd, out, a, (b, next), how),
                }
            }
        }
    }
}

/// The rows of the panel that comes next. They lie too far apart for the processor to fetch them ahead.
#[derive(Clone, Copy)]
struct Next {
    start: *const f32,
    stride: isize,
    rows: usize,
}

impl Next {
    #[inline(always)]
    fn after(panel: ArrayView2<'_, f32>, exists: bool) -> Self {
        let rows = if exists && panel.strides()[1] == 1 { panel.nrows() } else { 0 };
        Self { start: panel.as_ptr().wrapping_add(panel.ncols()), stride: panel.strides()[0], rows }
    }

    /// Starts bringing so many more of them into the cache.
    #[inline(always)]
    fn prefetch(&mut self, rows: usize, width: usize) {
        for _ in 0..rows.min(self.rows) {
            (0..width).step_by(16).for_each(|at| prefetch_at(self.start.wrapping_add(at)));
            (self.start, self.rows) = (self.start.wrapping_offset(self.stride), self.rows - 1);
        }
    }
}

/// `b` with its rows end to end, each padded with zeros to `width`, which is whole registers.
#[inline(always)]
fn pack<'a, S: Simd>(
    simd: S,
    b: ArrayView2<'_, f32>,
    width: usize,
    panel: &'a mut Panel,
) -> &'a [f32] {
    let (panel, by_rows) = (&mut panel.0[..b.nrows() * width], b.strides()[1] == 1);
    if by_rows {
        for (to, row) in panel.chunks_exact_mut(width).zip(b.rows()) {
            let (whole, rest) = S::as_simd_f32s(row.to_slice().expect("a stride of one"));
            for (index, to) in to.chunks_exact_mut(S::F32_LANES).enumerate() {
                let values =
                    if index < whole.len() { whole[index] } else { simd.partial_load_f32s(rest) };
                // SAFETY: `to` has the room of one register.
                unsafe { to.as_mut_ptr().cast::<S::f32s>().write_unaligned(values) };
            }
        }
    } else {
        panel.fill(MaybeUninit::new(0.0));
    }
    // SAFETY: every value has just been written.
    let panel = unsafe { &mut *(std::ptr::from_mut(panel) as *mut [f32]) };
    if !by_rows {
        transpose(b.t(), panel, width);
    }
    panel
}

/// Writes the columns of `from` as rows that are `stride` apart.
#[inline(always)]
pub(super) fn transpose(from: ArrayView2<'_, f32>, to: &mut [f32], stride: usize) {
    // Strips that are a cache line wide keep both sides in cache.
    for (first, strip) in (0..).step_by(16).zip(from.axis_chunks_iter(Axis(1), 16)) {
        for (at, row) in strip.rows().into_iter().enumerate() {
            let to = &mut to[first * stride + at..];
            (0..row.len()).for_each(|index| to[index * stride] = row[index]);
        }
    }
}

/// The product with a panel that is `N` registers wide.
#[inline(always)]
#[expect(clippy::needless_range_loop)]
fn strip<S: Simd, const N: usize>(
    simd: S,
    mut out: ArrayViewMut2<'_, f32>,
    a: ArrayView2<'_, f32>,
    (panel, mut next): (&[f32], Next),
    how: Ending<'_>,
) {
    let ((rows, depth), lanes) = (a.dim(), S::F32_LANES);
    let panel = &S::as_simd_f32s(panel).0.as_chunks::<N>().0[..depth];
    let (down, along) = (a.strides()[0], a.strides()[1]);
    let (cols, stride, start) = (out.ncols(), out.strides()[0], out.as_mut_ptr());
    let share = next.rows.div_ceil(rows.div_ceil(ROWS).max(1));
    for first in (0..rows).step_by(ROWS) {
        next.prefetch(share, N * lanes);
        // Rows past the last repeat it, and are not stored.
        let starts: [*const f32; ROWS] = std::array::from_fn(|i| {
            a.as_ptr().wrapping_offset((first + i).min(rows - 1) as isize * down)
        });
        let (mut sums, mut offset) = ([[simd.splat_f32s(0.0); N]; ROWS], 0_isize);
        for b in panel {
            for i in 0..ROWS {
                // SAFETY: the row is below `rows` and the term below `depth`, so this is an element of `a`.
                let a = unsafe { *starts[i].wrapping_offset(offset) };
                for j in 0..N {
                    sums[i][j] = simd.mul_add_e_f32s(simd.splat_f32s(a), b[j], sums[i][j]);
                }
            }
            offset = offset.wrapping_add(along);
        }
        // The second term of each result, as its first value and the stride of its rows.
        let (other, apart) = match how {
            Ending::Replace | Ending::Add => (start.cast_const(), stride),
            Ending::Plus(row) => (row.as_ptr(), 0),
            Ending::Times(by) => (by.as_ptr(), stride),
        };
        let places = |i: usize, j: usize| {
            let (row, col) = ((first + i) as isize, j * lanes);
            (
                start.wrapping_offset(row * stride).wrapping_add(col),
                other.wrapping_offset(row * apart).wrapping_add(col),
            )
        };
        macro_rules! whole_block {
            ($how:expr) => {
                for i in 0..ROWS {
                    for j in 0..N {
                        // SAFETY: the block lies within `out`, and so within the second terms.
                        unsafe { finish(simd, places(i, j), lanes, sums[i][j], $how) };
                    }
                }
            };
        }
        // A whole block's loops have a fixed length and no branch, so its sums stay in registers.
        match how {
            _ if first + ROWS > rows || cols < N * lanes => {
                for (i, sums) in (0..rows - first).zip(sums) {
                    for j in 0..N {
                        // SAFETY: as much of it as does.
                        unsafe {
                            finish(simd, places(i, j), lanes.min(cols - j * lanes), sums[j], &how)
                        };
                    }
                }
            }
            Ending::Replace => whole_block!(&Ending::Replace),
            Ending::Add | Ending::Plus(_) => whole_block!(&Ending::Add),
            Ending::Times(by) => whole_block!(&Ending::Times(by)),
        }
    }
}

/// Writes `len` results, at most a register's worth.
///
/// # Safety
///
/// `len` values must be writable at `to` and readable at `other`, which may be the same place.
#[inline(always)]
unsafe fn finish<S: Simd>(
    simd: S,
    (to, other): (*mut f32, *const f32),
    len: usize,
    sum: S::f32s,
    how: &Ending<'_>,
) {
    // SAFETY: the caller's promise. This slice is gone before the other is made.
    let other = unsafe { std::slice::from_raw_parts(other, len) };
    let value = match how {
        Ending::Replace => sum,
        Ending::Add | Ending::Plus(_) => simd.add_f32s(sum, load(simd, other)),
        Ending::Times(_) => simd.mul_f32s(sum, load(simd, other)),
    };
    // SAFETY: the caller's promise.
    match S::as_mut_simd_f32s(unsafe { std::slice::from_raw_parts_mut(to, len) }) {
        ([whole], _) => *whole = value,
        (_, rest) => simd.partial_store_f32s(rest, value),
    }
}

/// At most one register's worth.
#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32]) -> S::f32s {
    match S::as_simd_f32s(values) {
        ([whole], _) => *whole,
        (_, rest) => simd.partial_load_f32s(rest),
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ShapeBuilder, s};

    use super::*;

    #[test]
    fn products_of_any_shape_and_layout_match_f64() {
        let matrix = |shape: (usize, usize), by_column: bool| {
            Array2::from_shape_fn(shape.set_f(by_column), |(i, j)| {
                ((i * 31 + j * j) % 17) as f32 - 8.0
            })
        };
        let shapes =
            [(1, 1, 1), (5, 3, 16), (7, 300, 49), (13, 64, 64), (6, 513, 131), (20, 9, 33)];
        for ((rows, depth, cols), case) in
            shapes.into_iter().flat_map(|s| (0..8).map(move |c| (s, c)))
        {
            let (a, b) =
                (matrix((rows, depth), case & 1 != 0), matrix((depth, cols), case & 2 != 0));
            let (start, accumulate) = (matrix((rows, cols + 3), false), case & 4 != 0);
            let mut wanted = start.mapv(f64::from);
            let mut inside = wanted.slice_mut(s![.., ..cols]);
            inside *= f64::from(accumulate);
            inside += &a.mapv(f64::from).dot(&b.mapv(f64::from));
            let how = Ending::adding(accumulate);
            let [mut best, mut scalar] = [start.clone(), start];
            multiply(best.slice_mut(s![.., ..cols]), a.view(), b.view(), how);
            let out = scalar.slice_mut(s![.., ..cols]);
            pulp::Scalar.vectorize(Product { out, a: a.view(), b: b.view(), how });
            // Small whole numbers leave no rounding.
            assert_eq!([best.mapv(f64::from), scalar.mapv(f64::from)], [wanted.clone(), wanted]);
        }
    }
}
