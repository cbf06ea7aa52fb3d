//! Leaving out the weights that an L1 penalty holds at zero. They add nothing to its value, or to a duality gap.

use super::Penalty;

/// The weights that are not zero or that a gradient would move, and the penalty on a slice of those alone.
pub(crate) struct ActiveWeights {
    pub indices: Vec<usize>,
    pub penalty: Penalty,
    /// The `classes` that the methods of that penalty take.
    pub classes: usize,
}

impl ActiveWeights {
    pub fn select(&self, values: &[f64]) -> Vec<f64> {
        self.indices.iter().map(|&index| values[index]).collect()
    }
}

impl Penalty {
    /// With groups, all weights count as active.
    pub fn active_weights(&self, w: &[f64], gradient: &[f64], classes: usize) -> ActiveWeights {
        if self.is_grouped() || self.l1 == 0.0 {
            return ActiveWeights {
                indices: (0..w.len()).collect(),
                penalty: self.clone(),
                classes,
            };
        }
        let indices = Vec::from_iter(self.past_least_threshold(w, gradient, 1.0));
        let factors =
            indices.iter().filter(|_| self.has_factors()).map(|&index| self.factor(index, classes));
        ActiveWeights {
            penalty: Self { factors: factors.collect(), ..self.clone() },
            indices,
            classes: 1,
        }
    }

    /// The indices of the weights that are not zero, or whose gradient reaches a `fraction` of the least L1 threshold.
    pub fn past_least_threshold(
        &self,
        w: &[f64],
        gradient: &[f64],
        fraction: f64,
    ) -> impl Iterator<Item = usize> {
        const BLOCK: usize = 16;
        let min_factor = self.factors.iter().copied().fold(1.0, f64::min);
        let may_be_zero = self.low <= 0.0 && self.high >= 0.0;
        let threshold = if may_be_zero { fraction * self.l1 * min_factor } else { 0.0 };
        let is_held = move |w: f64, g: f64| (w == 0.0) & (g.abs() < threshold);
        // Most blocks are passed over whole, by a test that vectorises.
        let (w_blocks, gradient_blocks) =
            (w.as_chunks::<BLOCK>().0, gradient.as_chunks::<BLOCK>().0);
        let is_passed_over = move |block: usize| {
            let (w, gradient) = (&w_blocks[block], &gradient_blocks[block]);
            let held: u64 = (0..BLOCK).map(|at| u64::from(is_held(w[at], gradient[at]))).sum();
            held == BLOCK as u64
        };
        let blocks = (0..w_blocks.len()).filter(move |&block| !is_passed_over(block));
        let indices = blocks
            .flat_map(|block| block * BLOCK..(block + 1) * BLOCK)
            .chain(w_blocks.len() * BLOCK..w.len());
        indices.filter(move |&index| !is_held(w[index], gradient[index]))
    }
}
