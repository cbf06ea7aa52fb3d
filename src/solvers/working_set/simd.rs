//! Inner products and sums of vectors in `f64`. They vectorise when inlined into [`vectorized`](crate::device::vectorized).

#[inline(always)]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let len = a.len().min(b.len());
    let ((a_chunks, a_rest), (b_chunks, b_rest)) =
        (a[..len].as_chunks::<16>(), b[..len].as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..16 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    let mut sum = 0.0;
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum += a * b;
    }
    // If the compiler sees how the lanes are added up, it makes the first loop two lanes wide.
    let lanes = std::hint::black_box(lanes);
    let mut quad = [0.0; 4];
    for lane in 0..4 {
        quad[lane] = (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]);
    }
    sum + ((quad[0] + quad[2]) + (quad[1] + quad[3]))
}

/// `sums += factor · terms`, as far as both go.
#[inline(always)]
pub(super) fn axpy<T: Copy + Into<f64>>(sums: &mut [f64], factor: f64, terms: &[T]) {
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum += factor * term.into();
    }
}
