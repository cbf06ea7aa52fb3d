//! A matrix product on one thread, for the skinny shapes of training.
//!
//! GEMM crates copy both operands into room from the heap on every call. Here the left one is read
//! where it lies, and a panel of the right one is copied to the stack only if it must be.

use std::mem::MaybeUninit;

use ndarray::{ArrayView2, ArrayViewMut2, s};
use pulp::Simd;

/// The rows of sums that stay in registers.
const ROWS: usize = 6;
/// The terms that are summed in one go.
const DEPTH: usize = 256;
/// The most columns in a panel: four of the widest registers.
const WIDTH: usize = 64;

#[repr(align(64))]
struct Panel([MaybeUninit<f32>; DEPTH * WIDTH]);

/// `out = a · b`, or `out += a · b`. The rows of `out` must be contiguous.
pub(super) fn multiply(
    out: ArrayViewMut2<'_, f32>,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    accumulate: bool,
) {
    assert_eq!((out.dim(), a.ncols()), ((a.nrows(), b.ncols()), b.nrows()));
    assert!(a.ncols() > 0 && (out.ncols() <= 1 || out.strides()[1] == 1));
    pulp::Arch::new().dispatch(Product { out, a, b, accumulate });
}

struct Product<'o, 'a, 'b> {
    out: ArrayViewMut2<'o, f32>,
    a: ArrayView2<'a, f32>,
    b: ArrayView2<'b, f32>,
    accumulate: bool,
}

impl pulp::WithSimd for Product<'_, '_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let ((depth, cols), lanes) = (self.b.dim(), S::F32_LANES);
        let width = lanes * if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
        let mut panel = Panel([MaybeUninit::uninit(); DEPTH * WIDTH]);
        for first in (0..depth).step_by(DEPTH) {
            let terms = first..depth.min(first + DEPTH);
            for col in (0..cols).step_by(width) {
                let across = col..cols.min(col + width);
                let (registers, b) =
                    (across.len().div_ceil(lanes), self.b.slice(s![terms.clone(), across.clone()]));
                let b = match b.to_slice() {
                    Some(b) if across.len() == registers * lanes => b,
                    _ => pack(b, registers * lanes, &mut panel),
                };
                let (out, a) =
                    (self.out.slice_mut(s![.., across]), self.a.slice(s![.., terms.clone()]));
                let add = self.accumulate || first > 0;
                match registers {
                    1 => strip::<S, 1>(simd, out, a, b, add),
                    2 => strip::<S, 2>(simd, out, a, b, add),
                    3 => strip::<S, 3>(simd, out, a, b, add),
                    _ => strip::<S, 4>(simd, out, a, b, add),
                }
            }
        }
    }
}

/// `b` with its rows end to end, each padded with zeros to `width`.
#[inline(always)]
fn pack<'a>(b: ArrayView2<'_, f32>, width: usize, panel: &'a mut Panel) -> &'a [f32] {
    let panel = &mut panel.0[..b.nrows() * width];
    panel.fill(MaybeUninit::new(0.0));
    // SAFETY: every value has just been written.
    let panel = unsafe { &mut *(std::ptr::from_mut(panel) as *mut [f32]) };
    if b.strides()[1] == 1 {
        for (to, row) in panel.chunks_exact_mut(width).zip(b.rows()) {
            let row = row.to_slice().expect("a stride of one");
            if let (Ok(to), Ok(row)) = (<&mut [f32; WIDTH]>::try_from(&mut *to), row.try_into()) {
                *to = row;
            } else {
                to[..row.len()].copy_from_slice(row);
            }
        }
    } else {
        transpose(b.t(), panel, width);
    }
    panel
}

/// Writes the columns of `from` as rows that are `stride` apart.
#[inline(always)]
pub(super) fn transpose(from: ArrayView2<'_, f32>, to: &mut [f32], stride: usize) {
    // Strips that are a cache line wide keep both sides in cache.
    for (first, strip) in (0..).step_by(16).zip(from.axis_chunks_iter(ndarray::Axis(1), 16)) {
        for (at, row) in strip.rows().into_iter().enumerate() {
            let to = &mut to[first * stride + at..];
            (0..row.len()).for_each(|index| to[index * stride] = row[index]);
        }
    }
}

/// The product with a panel that is `N` registers wide.
#[inline(always)]
fn strip<S: Simd, const N: usize>(
    simd: S,
    mut out: ArrayViewMut2<'_, f32>,
    a: ArrayView2<'_, f32>,
    panel: &[f32],
    add: bool,
) {
    let ((rows, depth), lanes) = (a.dim(), S::F32_LANES);
    let panel = &S::as_simd_f32s(panel).0.as_chunks::<N>().0[..depth];
    let (down, along) = (a.strides()[0], a.strides()[1]);
    for first in (0..rows).step_by(ROWS) {
        // Rows past the last repeat it, and are not stored.
        let starts: [isize; ROWS] =
            std::array::from_fn(|i| (first + i).min(rows - 1) as isize * down);
        let mut sums = [[simd.splat_f32s(0.0); N]; ROWS];
        for (k, b) in panel.iter().enumerate() {
            for i in 0..ROWS {
                // SAFETY: the row is below `rows` and `k` below `depth`, so this is an element of `a`.
                let a = unsafe { *a.as_ptr().offset(starts[i] + k as isize * along) };
                for j in 0..N {
                    sums[i][j] = simd.mul_add_e_f32s(simd.splat_f32s(a), b[j], sums[i][j]);
                }
            }
        }
        for (row, sums) in (first..rows).zip(sums) {
            let row = out.row_mut(row).into_slice().expect("rows are contiguous");
            let (whole, rest) = S::as_mut_simd_f32s(row);
            for (to, sum) in whole.iter_mut().zip(sums) {
                *to = if add { simd.add_f32s(*to, sum) } else { sum };
            }
            if !rest.is_empty() {
                debug_assert!(rest.len() < lanes && whole.len() == N - 1);
                let old = if add { simd.partial_load_f32s(rest) } else { simd.splat_f32s(0.0) };
                simd.partial_store_f32s(rest, simd.add_f32s(old, sums[N - 1]));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ShapeBuilder};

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
            let [mut best, mut scalar] = [start.clone(), start];
            multiply(best.slice_mut(s![.., ..cols]), a.view(), b.view(), accumulate);
            let out = scalar.slice_mut(s![.., ..cols]);
            pulp::Scalar.vectorize(Product { out, a: a.view(), b: b.view(), accumulate });
            // Small whole numbers leave no rounding.
            assert_eq!([best.mapv(f64::from), scalar.mapv(f64::from)], [wanted.clone(), wanted]);
        }
    }
}
