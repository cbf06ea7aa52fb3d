//! What can be told of a point from gradients alone: its optimality, and the loss's curvature.

use rand::RngExt;

use super::FlatObjective;
use crate::Result;
use crate::data::{SeedPurpose, seeded_rng};
use crate::device::{Buffer, Stream};
use crate::objective::Certificate;
use crate::splitting::{Coupling, SplitGap, SplitVariables, relative_gap};
use crate::vector::widen;

const POWER_ITERATIONS: usize = 4;
/// A fit is exact, as far as `f32` can tell, at this fraction of the first objective.
const EXACT_FIT: f64 = 1e-13;

impl FlatObjective<'_> {
    /// Estimates the loss's greatest curvature at `x`, by power iteration on differences of gradients.
    pub fn estimate_curvature(&mut self, stream: &mut Stream, x: &Buffer) -> Result<f64> {
        let start = stream.fetch(x.all())?;
        let buffer = self.other_point.clone();
        let mut gradient_at = |point: &[f32]| {
            stream.write(buffer.all(), point)?;
            self.evaluate(stream, &buffer)?;
            stream.fetch(self.latest.gradient.all())
        };
        let norm =
            |values: &[f32]| values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        let base = gradient_at(&start)?;
        let length = 1e-2 * norm(&start).max(1.0);
        let mut rng = seeded_rng(0, SeedPurpose::Weights);
        let mut change: Vec<_> = start.iter().map(|_| rng.random::<f32>() - 0.5).collect();
        for _ in 0..POWER_ITERATIONS {
            let scale = (length / norm(&change).max(1e-30)) as f32;
            let point: Vec<_> = start.iter().zip(&change).map(|(x, dx)| x + scale * dx).collect();
            change =
                gradient_at(&point)?.into_iter().zip(&base).map(|(g, base)| g - base).collect();
        }
        Ok(Some(norm(&change) / length).filter(|curvature| curvature.is_normal()).unwrap_or(1.0))
    }

    /// Checks `x`, with `given_split` if it is a polished point and not the method's iterate.
    ///
    /// There is no duality gap, so the optimality is the length of a proximal gradient step, relative to that at the
    /// start. A huge first gradient would make that small too soon, so it is also at least the objective's last
    /// relative decrease.
    pub(super) fn certify(
        &mut self,
        stream: &mut Stream,
        x: &Buffer,
        given_split: Option<&SplitVariables>,
    ) -> Result<Certificate> {
        self.evaluate(stream, x)?;
        self.can_reuse_latest = given_split.is_none();
        let spans = [x.all(), self.latest.gradient.all()];
        let coupling = self.coupling.as_ref();
        let (mut point, split) =
            Coupling::read_with_split(coupling, stream, &spans, given_split)?.wait()?;
        let gradient = widen(&point.split_off(x.len()));
        let w = widen(&point);
        let split_gap = coupling
            .zip(split.as_ref())
            .map(|(coupling, split)| SplitGap::new(coupling, &w, split));
        let split_gap = split_gap.as_ref();

        let lagrangian_gradient =
            split_gap.map_or(gradient.clone(), |gap| gap.lagrangian_gradient(&gradient));
        let stepped = w.iter().zip(&lagrangian_gradient).map(|(w, g)| w - g);
        let step_length = distance(&self.penalty.minimizer(stepped, |_| 1.0, 1), &w);
        let first_step_length = self.first_step_length.get_or_insert(step_length);
        let scale = first_step_length.max(distance(&lagrangian_gradient, &gradient));
        let relative_step = step_length / scale.max(f64::MIN_POSITIVE);

        let value =
            self.latest.loss + self.penalty.value(&w, 1) + split_gap.map_or(0.0, SplitGap::value);
        let (first, last) = self.first_and_last_objective.unwrap_or((value, value));
        let relative_decrease =
            (last - value) / value.abs().max(EXACT_FIT * first.abs()).max(f64::MIN_POSITIVE);
        if given_split.is_none() && value.is_finite() {
            self.first_and_last_objective = Some((first, value));
        }

        let slack = split_gap.map_or(0.0, SplitGap::complementarity_gap);
        let multiplier_gap = relative_gap(slack, value.abs());
        let residuals = split_gap.map(|gap| gap.residuals(&w, gradient, self.penalty.l2));
        let split_optimality = split_gap
            .zip(residuals)
            .map_or(0.0, |(gap, residuals)| gap.optimality(&residuals, value.abs()));
        let is_finite = relative_step.is_finite() && split.iter().all(SplitVariables::is_finite);
        let loss_unit = self.flat.objective.loss_unit();
        Ok(Certificate {
            loss_gradient: Vec::new(),
            point,
            objective: if is_finite { loss_unit * value } else { f64::NAN },
            optimality: relative_step
                .max(multiplier_gap)
                .max(split_optimality)
                .max(relative_decrease),
            is_gap: false,
            multiplier_gap,
            may_be_infeasible: split_gap.is_some_and(SplitGap::has_equation),
            multiplier_objective: loss_unit * slack,
            residuals,
            split,
            dual_variables: Vec::new(),
        })
    }
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}
