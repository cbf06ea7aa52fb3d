//! The twin of `shaders/kernels/spin.wgsl`.

use pulp::Simd;
use rayon::prelude::*;

use super::memory::write;
use crate::device::op::Spin;

/// Chains enough to hide the wait for each multiply-add, and few enough for sixteen registers.
const CHAINS: usize = 12;

pub(super) fn spin(op: &Spin<'_>) {
    let values = &mut write(op.values)[..op.values.len()];
    let blocks = values.par_chunks_mut(4 * Spin::BLOCK);
    blocks.for_each(|values| pulp::Arch::new().dispatch(Chains { values, rounds: op.rounds }));
}

struct Chains<'a> {
    values: &'a mut [f32],
    rounds: usize,
}

impl pulp::WithSimd for Chains<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let [factor, addend] = [simd.splat_f32s(Spin::FACTOR), simd.splat_f32s(Spin::ADDEND)];
        for block in S::as_mut_simd_f32s(self.values).0.as_chunks_mut::<CHAINS>().0 {
            let mut chains = *block;
            for _ in 0..self.rounds {
                for x in &mut chains {
                    *x = simd.mul_add_e_f32s(*x, factor, addend);
                }
            }
            *block = chains;
        }
    }
}
