//! The certificate of a point: an upper bound on how far its objective is above the minimum, by Fenchel duality.
//!
//! Row i has features xᵢ, margin zᵢ = xᵢ·w + b, and a loss ℓᵢ that includes its sample weight. R is the penalty, and a
//! star marks a convex conjugate. Each row has a dual variable αᵢ, and v = mean(αᵢ·xᵢ).
//!
//! ```text
//! primal  P(w, b) =  mean ℓᵢ(zᵢ)  + R(w)
//! dual    D(α)    = −mean ℓᵢ*(αᵢ) − R*(−v)           at most min P, if mean αᵢ = 0 or there is no intercept b
//! gap     P − D   =  mean[ℓᵢ(zᵢ) + ℓᵢ*(αᵢ) − αᵢ·zᵢ]    the loss part
//!                 +  R(w) + R*(−v) + v·w             the penalty part
//! ```
//!
//! Both parts are at least zero by the Fenchel-Young inequality. They are summed separately, since P − D itself would
//! be lost to cancellation. The penalty part is R(w) − R(u) + v·(w − u), for the u that minimises R(u) + v·u.
//!
//! **Dual variables.** They start as the loss derivatives ℓᵢ′(zᵢ), at this point or as the solver has stored them. Then
//! v is the loss's gradient, and both parts vanish at the minimum. Two changes make them feasible:
//!
//! 1. With an intercept, the device adjusts them so that mean αᵢ = 0 ([`balancer`]).
//! 2. Without a ridge, R*(−v) is finite only for small v (for the lasso, ‖v‖∞ ≤ l1). So α and v are multiplied by the
//!    *dual scaling* s: the largest factor, up to 1, that keeps it finite.
//!
//! **Structured penalties.** A coupling adds norms radius·‖Aw − c‖ to P, each with multipliers β in a ball of that
//! radius. Then v + Aᵀβ replaces v in the penalty part, s multiplies β too, and the gap has a third part that is at
//! least zero: the sum of radius·‖Aw − c‖ − β·(Aw − c).
//!
//! **Rounding.** The device computes z and v afresh in `f32` ([`inputs`]), and the host does the rest in `f64`. Each
//! part is raised by an allowance for the error in z or v. These are statistical estimates, not worst cases
//! ([`rounding`]). For an error e in the margins and a loss of curvature at most L, the loss part g becomes
//! (√g + e·√(L/2))². For an error eⱼ in vⱼ, the penalty part gains eⱼ·|wⱼ − uⱼ|, and eⱼ²/(2·l2) too if
//! there is a ridge and wⱼ is not zero.
//!
//! **The result** is the gap relative to the objective. If some direction of w is unpenalised, no s > 0 is feasible and
//! there is no gap, so the size of the gradient is reported instead. [`newton`] finds a tighter gap at a higher cost. The driver's stopping rule asks
//! for it when the objective has settled while the gap lags, or to confirm a small gradient.

mod balancer;
mod deferred;
mod inputs;
mod newton;
mod newton_system;
mod penalty_part;
mod rounding;
mod rows;

use std::borrow::Cow;

pub(super) use inputs::{CertificateBuffers, CertificateInputs};

use super::{LinearObjective, Preconditioning};
use crate::Result;
use crate::objective::{Certificate, NEARLY_EXACT_FIT};
use crate::splitting::{MultiplierTerms, Residuals, SplitGap, SplitVariables, relative_gap};
use crate::vector::widen;
use rows::{Margins, RowMeans, RowValues};

/// No relative gap is reported below this, which covers the rounding of `f64` and of the data to `f32`.
const MIN_GAP: f64 = 1e-12;
/// A fit is exact, as far as `f32` can tell, at this fraction of the null loss.
const EXACT_FIT: f64 = 1e-13;

impl LinearObjective<'_> {
    /// Waits for the device's part of a certificate, and does the host's.
    pub(super) fn certify(&self, inputs: CertificateInputs) -> Result<Certificate> {
        let row_values = inputs.rows.wait()?;
        let (mut point, split) = inputs.point.wait()?;
        let corner_multipliers = point.split_off(self.space.len);
        self.certify_values(point, &corner_multipliers, RowValues::pooled(self, row_values)?, split)
    }

    fn certify_values(
        &self,
        mut point: Vec<f32>,
        corner_multipliers: &[f32],
        rows: RowValues,
        split: Option<SplitVariables>,
    ) -> Result<Certificate> {
        // An average of points within the bounds may be rounded past them.
        self.clamp_to_bounds(&mut point);
        let pair = PrimalDual::new(self, &point, &rows, split.as_ref());

        let complementarity_gap =
            pair.split_gap.as_ref().map_or(0.0, SplitGap::complementarity_gap);
        let multiplier_gap = complementarity_gap + pair.corner_slack(corner_multipliers)?;
        let gap = pair.smallest_gap()?;
        let means = gap.map_or_else(|| pair.row_means(1.0), |gap| Ok(gap.means))?;
        let objective = pair.objective(means.loss);
        let residuals = pair.residuals();
        let optimality = match gap {
            Some(gap) => relative_gap(gap.total, objective).max(MIN_GAP),
            None => pair.optimality_without_gap(objective, means.gap, residuals),
        };

        // `max` and `min` drop NaNs, so a finite result does not show that the inputs were finite.
        let is_finite = rows.alpha_mean_square.is_finite()
            && point.iter().fold(true, |all, value| all & value.is_finite())
            && split.iter().all(SplitVariables::is_finite)
            && (optimality + gap.map_or(0.0, |gap| gap.total)).is_finite();
        Ok(Certificate {
            point,
            objective: if is_finite { objective } else { f64::NAN },
            optimality: if is_finite { optimality } else { f64::NAN },
            is_gap: self.has_duality_gap(),
            multiplier_gap: relative_gap(multiplier_gap, objective),
            multiplier_objective: complementarity_gap,
            may_be_infeasible: pair.split_gap.as_ref().is_some_and(SplitGap::has_equation),
            dual_variables: if split.is_some() { rows.alpha().to_vec() } else { Vec::new() },
            loss_gradient: if split.is_some() { Vec::new() } else { rows.v },
            split,
            residuals,
        })
    }

    fn has_duality_gap(&self) -> bool {
        let coercive = self.penalty.is_coercive(self.design.features);
        self.coupling.as_ref().map_or(coercive, |coupling| coupling.has_duality_gap(coercive))
    }

    fn split_gap(&self, point: &[f64], split: Option<&SplitVariables>) -> Option<SplitGap<'_>> {
        Some(SplitGap::new(self.coupling.as_ref()?, &point[..self.design.penalized_len()], split?))
    }

    /// What the loss part of a gap is multiplied by. It is 1, except in a regression that fits almost exactly. No `f32`
    /// weights come relatively close to that minimum, so the part is measured against a fraction of the null loss.
    fn loss_part_factor(&self, objective: f64) -> f64 {
        let design = self.design;
        let floor =
            if design.loss.takes_classes() { 0.0 } else { NEARLY_EXACT_FIT * design.null_loss };
        if objective < floor { objective / floor } else { 1.0 }
    }
}

/// A point and its dual variables, before the dual scaling.
struct PrimalDual<'a> {
    linear: &'a LinearObjective<'a>,
    /// The weights w, then any intercepts.
    point: Vec<f64>,
    rows: &'a RowValues,
    margin_shifts: Vec<f64>,
    split_gap: Option<SplitGap<'a>>,
    /// v + Aᵀβ, or v if there is no coupling.
    coupled_v: Cow<'a, [f64]>,
}

#[derive(Clone, Copy)]
struct Gap {
    /// The sum of the parts, with their rounding allowances.
    total: f64,
    means: RowMeans,
}

impl<'a> PrimalDual<'a> {
    fn new(
        linear: &'a LinearObjective<'a>,
        point: &[f32],
        rows: &'a RowValues,
        split: Option<&SplitVariables>,
    ) -> Self {
        let margin_shifts = linear.margin_shifts(point);
        let point = widen(point);
        let split_gap = linear.split_gap(&point, split);
        let coupled_v = split_gap
            .as_ref()
            .map_or(Cow::from(&rows.v), |gap| gap.lagrangian_gradient(&rows.v).into());
        Self { linear, point, rows, margin_shifts, split_gap, coupled_v }
    }

    fn weights(&self) -> &[f64] {
        &self.point[..self.linear.design.penalized_len()]
    }

    fn structured_penalty(&self) -> f64 {
        self.split_gap.as_ref().map_or(0.0, SplitGap::value)
    }

    /// The primal objective P.
    fn objective(&self, mean_loss: f64) -> f64 {
        let penalty = self.linear.penalty.value(self.weights(), self.linear.design.classes);
        mean_loss + penalty + self.structured_penalty()
    }

    /// The mean loss, and the loss part of the gap at a dual scaling.
    fn row_means(&self, dual_scaling: f64) -> Result<RowMeans> {
        let design = self.linear.design;
        let error = design.corner_margin_error(&self.point);
        let margins = Margins { error, ..self.rows.margins(&self.margin_shifts) };
        design.row_means(margins, self.rows.alpha(), dual_scaling)
    }

    /// The smaller gap from the two ways to make the dual variables feasible, or `None` if neither applies.
    fn smallest_gap(&self) -> Result<Option<Gap>> {
        if !self.linear.has_duality_gap() {
            return Ok(None);
        }
        let gaps = [self.gap_by_moving_multipliers()?, self.gap_by_scaling_alone()?];
        Ok(gaps.into_iter().flatten().min_by(|a, b| a.total.total_cmp(&b.total)))
    }

    /// Leaves all of v + Aᵀβ to R, which must then grow in every direction.
    fn gap_by_scaling_alone(&self) -> Result<Option<Gap>> {
        if !self.linear.penalty.is_coercive(self.linear.design.features) {
            return Ok(None);
        }
        let beta_product = self.split_gap.as_ref().map_or(0.0, SplitGap::inner_product);
        self.gap(&self.coupled_v, beta_product, 1.0).map(Some)
    }

    /// First moves β to cancel what R cannot balance. Every feature must have norms that involve it alone.
    fn gap_by_moving_multipliers(&self) -> Result<Option<Gap>> {
        let Some(split_gap) = self.split_gap.as_ref().filter(|gap| gap.covers_all_features())
        else {
            return Ok(None);
        };
        let excess = self.linear.penalty.excess_gradient(self.weights(), &self.coupled_v);
        let rest = Vec::from_iter(self.coupled_v.iter().zip(&excess).map(|(v, excess)| v - excess));
        let MultiplierTerms { beta_product, max_scaling } = split_gap.shift_to_multipliers(&excess);
        self.gap(&rest, beta_product, max_scaling).map(Some)
    }

    /// The gap for multipliers β that give `coupled_v` = v + Aᵀβ and `beta_product` = β·(Aw − c), and that lie in their
    /// balls at any dual scaling up to `max_scaling`.
    fn gap(&self, coupled_v: &[f64], beta_product: f64, max_scaling: f64) -> Result<Gap> {
        let design = self.linear.design;
        let (penalty_part, dual_scaling) =
            self.rows.penalty_part(self.linear, self.weights(), coupled_v, max_scaling);
        let means = self.row_means(dual_scaling)?;
        let squared_terms = design.squared_margin_terms(&self.point) + means.squared_margin;
        let loss_part = self.linear.loss_part_factor(self.objective(means.loss))
            * design.with_margin_rounding(means.gap, squared_terms);
        let structured_part = (self.structured_penalty() - dual_scaling * beta_product).max(0.0);
        Ok(Gap { total: penalty_part + loss_part + structured_part, means })
    }

    /// Under a loss with a corner, the loss part for the solver's `multipliers` as they are, with no scaling or allowance.
    fn corner_slack(&self, multipliers: &[f32]) -> Result<f64> {
        let design = self.linear.design;
        if design.loss.is_smooth() {
            return Ok(0.0);
        }
        Ok(design.row_means(self.rows.margins(&self.margin_shifts), multipliers, 1.0)?.gap)
    }

    fn residuals(&self) -> Option<Residuals> {
        let split_gap = self.split_gap.as_ref()?;
        Some(split_gap.residuals(self.weights(), self.rows.v.clone(), self.linear.penalty.l2))
    }

    /// The largest relative violation of an optimality condition: that the gradient is zero, that α and β match the
    /// point, and that any constraint holds.
    fn optimality_without_gap(
        &self,
        objective: f64,
        loss_part: f64,
        residuals: Option<Residuals>,
    ) -> f64 {
        let null_loss = self.linear.design.null_loss;
        // An exact fit has an objective of zero, beside which nothing is small.
        let scale = if objective <= EXACT_FIT * null_loss { null_loss } else { objective };
        match self.split_gap.as_ref().zip(residuals) {
            None => self.gradient_mapping_norm(null_loss).max(relative_gap(loss_part, scale)),
            Some((split_gap, residuals)) => self
                .gradient_mapping_norm(scale)
                .max(relative_gap(loss_part + split_gap.complementarity_gap(), scale))
                .max(split_gap.optimality(&residuals, scale)),
        }
    }

    /// The length of a preconditioned proximal gradient step, relative to an objective of `scale`.
    fn gradient_mapping_norm(&self, scale: f64) -> f64 {
        let LinearObjective { design, penalty, .. } = self.linear;
        let Self { point: x, coupled_v: v, .. } = self;
        let preconditioner = Preconditioning::InlierDiagonal.inverse_diagonal(design, penalty);
        let curvature = |j: usize| preconditioner[j / design.classes].recip();
        let linear_terms = (0..design.penalized_len()).map(|j| curvature(j) * x[j] - v[j]);
        let mut next = penalty.minimizer(linear_terms, curvature, design.classes);
        next.extend(design.intercepts().map(|j| x[j] - v[j] / curvature(j)));
        let squares = next.iter().enumerate().map(|(j, next)| curvature(j) * (next - x[j]).powi(2));
        // A robust loss grows with the targets, but its derivatives do not.
        let [low, high] = design.loss.derivative_range(0.0);
        let max_scale = if design.loss.is_robust() {
            0.5 * low.abs().max(high).powi(2) / design.smoothness
        } else {
            f64::MAX
        };
        (squares.sum::<f64>() / scale.clamp(f64::MIN_POSITIVE, max_scale)).sqrt()
    }
}
