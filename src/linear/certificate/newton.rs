//! A tighter duality gap, from dual variables that a Newton step has corrected. The parent module defines the symbols.
//!
//! The plain gap takes α = ℓ′(z), so the objective's gradient r = v + R′(w) is all charged to the penalty part. That
//! costs ‖r‖²/(2·l2), or without a ridge a multiple of ‖r‖. Beside large or collinear columns this stays far above the
//! true error, and along an unpenalised direction it is infinite. The correction keeps the point, and moves α:
//!
//! ```text
//! Hessian      H  = mean(ℓᵢ″·xᵢxᵢᵀ) + R″(w)     over the free weights: those not at a kink or a bound
//! Newton step  Hδ = −r                         by conjugate gradients
//! correction   αᵢ ← αᵢ + ℓᵢ″·(xᵢ·δ)             so that v becomes −R′(w) − R″(w)·δ
//! ```
//!
//! The gap of the corrected α is about ½δᵀHδ, which is the true error. A coupling's multipliers move too: see
//! [`MultiplierCorrection`](crate::splitting::MultiplierCorrection).
//!
//! **Feasibility.** What the solve leaves of r is removed from v, as far as it is of the size of v's rounding. That
//! counts as a change of the data, and costs its product with the weight. The dual scaling deals with the rest. There
//! is no result unless v is then zero at the intercepts and every αᵢ is in the domain of ℓᵢ*.
//!
//! **Rounding.** v is known only within its rounding error e. So the gap is found for v + e and for v − e, with a
//! random sign for each entry of e, and the two gaps are added. The gap is nearly a
//! quadratic q in r, so that sum is 2q(r) + 2q(e), which bounds q(r + e′) for any error e′ with q(e′) ≤ q(e).

use nalgebra::DMatrix;
use rand::RngExt;

use super::MIN_GAP;
use super::newton_system::{NewtonSystem, StoppingRule};
use super::rounding::UNIT_ROUNDOFF;
use super::rows::RowValues;
use crate::data::{SeedPurpose, seeded_rng};
use crate::device::Stream;
use crate::device::op::{LossQuery, Op, Pass};
use crate::linear::LinearObjective;
use crate::linear::objective::Scratch;
use crate::objective::{Certificate, NEARLY_EXACT_FIT, Refinement};
use crate::splitting::{MultiplierTerms, SplitGap, relative_gap};
use crate::vector::{add_to, widen};
use crate::{Result, memory};

/// A solve may take a quarter as many iterations as the run has taken epochs, within these limits.
const MIN_ITERATIONS: usize = 40;
const MAX_ITERATIONS: usize = 250;
/// The host takes a coupling's products. Past this many entries, they would cost more than the run.
const MAX_COUPLING_ENTRIES: usize = 1 << 18;
/// A solve ends when its residual is within this multiple of the negligible error.
const TARGET_RESIDUAL: f64 = 0.02;
/// The largest residual that may be charged to the data, as a multiple of the negligible error.
const MAX_CHARGED_RESIDUAL: f64 = 2.0;
/// At this tolerance or less, the negligible error is v's rounding error. Above it, it is up to ten times that.
const TIGHT_TOLERANCE: f64 = 1e-6;
/// The number of random sums that measure the rounding in a column with outliers.
const PROBES: usize = 4;
/// Such a column's inlier mean square allows for 100 times the inliers' spread. This fraction of it allows for 10.
const TYPICAL_INLIER_FRACTION: f64 = 0.01;

impl LinearObjective<'_> {
    /// The correction needs the loss's curvature, which the hinge lacks.
    pub(in crate::linear) fn supports_newton_correction(&self) -> bool {
        self.design.loss.is_smooth()
            && self.coupling_entries() * self.design.classes <= MAX_COUPLING_ENTRIES
    }

    fn coupling_entries(&self) -> usize {
        self.coupling.as_ref().map_or(0, |coupling| coupling.terms.a.values.len())
    }

    /// Tests the point of `plain` against `tolerance`. Its weights must be exactly zero where they are meant to be.
    pub(in crate::linear) fn certify_by_newton(
        &self,
        stream: &mut Stream,
        plain: &Certificate,
        tolerance: f64,
    ) -> Result<Refinement> {
        if !self.should_try_newton(plain)? {
            return Ok(Refinement::Unknown);
        }
        let system = NewtonSystem::new(self, stream, plain)?;
        let dual = UncorrectedDual::new(&system, stream, &plain.point, tolerance)?;
        let preconditioners = system.preconditioners(stream)?;
        let loss_part_factor = self.loss_part_factor(plain.objective);
        let stopping = StoppingRule {
            residuals: dual.negligible_errors.iter().map(|error| TARGET_RESIDUAL * error).collect(),
            max_decrease: 0.5 * tolerance * plain.objective / loss_part_factor,
            max_iterations: (self.work_done.epochs / 4).clamp(MIN_ITERATIONS, MAX_ITERATIONS),
        };
        let (mut gap, mut data_charge) = (0.0, 0.0);
        for sign in [1.0, -1.0] {
            let v = dual.perturbed_v(sign);
            let gradient = system.objective_gradient(&v);
            let Some(step) = system.solve(stream, &preconditioners, &gradient, &stopping)? else {
                return Ok(Refinement::Unmet);
            };
            let Some(parts) = dual.corrected_gap(stream, v, &step)? else {
                return Ok(Refinement::Unknown);
            };
            gap += loss_part_factor * parts.loss + parts.penalty;
            data_charge += parts.data_charge;
            if relative_gap(gap, plain.objective) > tolerance {
                return Ok(Refinement::Unmet);
            }
        }
        let optimality = relative_gap(gap + data_charge, plain.objective).max(MIN_GAP);
        // With no penalty at all there may be no minimum, and so there is no gap to state.
        let is_gap = plain.is_gap
            || !self.penalty.is_smooth()
            || self.penalty.l2 > 0.0
            || plain.split.is_some() && self.coupling_entries() > 0;
        Ok(if optimality <= tolerance {
            Refinement::Met(Box::new(Certificate { optimality, is_gap, ..plain.clone() }))
        } else {
            Refinement::Unknown
        })
    }

    /// Whether the correction applies to this point, and every rank has the memory for it.
    fn should_try_newton(&self, plain: &Certificate) -> Result<bool> {
        let design = self.design;
        let margins = self.scratch.products.len();
        let host_bytes = 8.0 * (16 * self.space.len + 4 * margins) as f64;
        let fits_memory =
            design.device.fits_budget(margins + self.space.len) && memory::is_available(host_bytes);
        let is_exact_fit = !plain.is_gap && plain.objective <= NEARLY_EXACT_FIT * design.null_loss;
        Ok(self.supports_newton_correction()
            && !plain.may_be_infeasible
            && !is_exact_fit
            && design.ranks().all_true(fits_memory)?)
    }
}

/// The dual variables α = ℓ′(z) at a Newton system's point.
struct UncorrectedDual<'a> {
    system: &'a NewtonSystem<'a>,
    rows: RowValues,
    margin_shifts: Vec<f64>,
    /// The rounding error e of each entry of v, with a random sign.
    perturbation: Vec<f64>,
    /// The unit in which the solve's residual is measured, for each entry: about the error due to a column's inliers.
    negligible_errors: Vec<f64>,
}

/// More rounds of the solver would shrink the first two parts, but not the charge.
struct GapParts {
    loss: f64,
    /// The penalty part and the structured part together.
    penalty: f64,
    data_charge: f64,
}

impl<'a> UncorrectedDual<'a> {
    /// Also fills in the system's margins. Its `operand` must still hold `point`.
    fn new(
        system: &'a NewtonSystem<'a>,
        stream: &mut Stream,
        point: &[f32],
        tolerance: f64,
    ) -> Result<Self> {
        let NewtonSystem { linear, margins, operand, .. } = system;
        let design = linear.design;
        let Scratch { coefficients: alpha, row_mean: v, .. } = &linear.scratch;
        stream.record(Op::Pass(Pass {
            x: operand.all(),
            offsets: Some(&design.device_targets),
            products: margins.all(),
            loss: Some(linear.exact_loss_query(margins, LossQuery::Derivatives)),
            mat_t_vec: linear.row_mean(alpha, None, v),
        }))?;
        let values = stream.read(&[margins.all(), alpha.all(), v.all()])?.wait()?;
        let rows = RowValues::pooled(linear, values)?;

        let errors = |squares| Vec::from_iter((0..v.len()).map(rows.v_error(design, squares)));
        let mut v_errors = errors(&design.mean_squares);
        let inlier_errors = errors(&design.inlier_mean_squares);
        if design.outlier_features().next().is_some() {
            // An outlier adds no error if its row's α is zero, so measuring may give a far lower estimate.
            let probed = probe_v_errors(linear, stream, rows.alpha())?;
            for (j, error) in v_errors.iter_mut().enumerate() {
                *error = error.min(probed[j]).max(inlier_errors[j]);
            }
        }
        // The gap that a residual hides grows as its square.
        let looseness = (tolerance / TIGHT_TOLERANCE).clamp(1.0, 100.0).sqrt();
        // A column that never varies has only the `f64` rounding of Aᵀβ, which the host sums.
        let multiplier_term = system.with_multipliers(&vec![0.0; point.len()]);
        let min_error = 1e-12 * multiplier_term.into_iter().map(f64::abs).fold(0.0, f64::max);
        let negligible_errors =
            inlier_errors.iter().map(|error| looseness * error.max(min_error)).collect();
        let margin_shifts = linear.margin_shifts(point);
        let perturbation = perturbation(linear, stream, &v_errors)?;
        Ok(Self { system, rows, margin_shifts, perturbation, negligible_errors })
    }

    /// v + `sign`·e.
    fn perturbed_v(&self, sign: f64) -> Vec<f64> {
        let mut v = Vec::from_iter(
            self.rows.v.iter().zip(&self.perturbation).map(|(v, error)| v + sign * error),
        );
        centre_over_classes(&mut v, self.system.linear.design.classes);
        v
    }

    /// The gap after `step` has corrected α and its `v`, or `None` if they are then infeasible.
    fn corrected_gap(
        &self,
        stream: &mut Stream,
        mut v: Vec<f64>,
        step: &[f64],
    ) -> Result<Option<GapParts>> {
        let NewtonSystem { linear, correction, .. } = self.system;
        let LinearObjective { design, penalty, scratch, .. } = linear;
        add_to(&mut v, &self.system.loss_hessian_product(stream, step)?);
        centre_over_classes(&mut v, design.classes);
        let uncorrected = widen(self.rows.alpha());
        let mut alpha = widen(&stream.fetch(scratch.coefficients.all())?);
        add_to(&mut alpha, &uncorrected);
        let mut v = self.system.with_multipliers(&v);
        correction.iter().for_each(|correction| correction.add_hessian_product(step, &mut v));
        let structured_penalty = self.system.split_gap().map_or(0.0, SplitGap::value);
        let MultiplierTerms { beta_product, max_scaling } = correction
            .as_ref()
            .map_or(MultiplierTerms::NONE, |correction| correction.gap_terms_after(step));

        let data_charge = self.charge_residual_to_data(&mut v, step);
        let (v, v_at_intercepts) = v.split_at(design.penalized_len());
        let dual_scaling = penalty.dual_scaling(v, design.classes).min(max_scaling);
        let is_feasible = dual_scaling > 0.0
            && v_at_intercepts.iter().all(|&v| v == 0.0)
            && design.is_dual_feasible(&alpha, &uncorrected);
        if !design.ranks().all_true(is_feasible)? {
            return Ok(None);
        }

        let penalty_part = self.penalty_part(v, dual_scaling);
        let structured_part = structured_penalty - dual_scaling * beta_product;
        let means =
            design.row_means(self.rows.margins(&self.margin_shifts), &alpha, dual_scaling)?;
        let squared_terms = self.squared_terms_reaching_loss(means.squared_margin);
        let loss_part = design.with_margin_rounding(means.gap, squared_terms);
        Ok((loss_part + penalty_part + data_charge).is_finite().then_some(GapParts {
            loss: loss_part,
            penalty: penalty_part.max(0.0) + structured_part.max(0.0),
            data_charge,
        }))
    }

    /// The penalty part of the gap. It has no rounding allowance, since `v` has been perturbed instead.
    fn penalty_part(&self, v: &[f64], dual_scaling: f64) -> f64 {
        let linear = self.system.linear;
        let w = self.system.weights();
        let u = linear.penalty.conjugate_minimizer(v, dual_scaling, linear.design.classes);
        let linear_term: f64 = (0..w.len()).map(|j| dual_scaling * v[j] * (w[j] - u[j])).sum();
        let penalty = |w: &[f64]| linear.penalty.value(w, linear.design.classes);
        penalty(w) - penalty(&u) + linear_term
    }

    /// Moves `v` by a negligible amount towards the value that an exact step would give it. That counts as a change of
    /// the data, which costs at most its product with the weight. Returns the total cost.
    fn charge_residual_to_data(&self, v: &mut [f64], step: &[f64]) -> f64 {
        let NewtonSystem { linear, point, is_free, .. } = self.system;
        let LinearObjective { design, penalty, .. } = linear;
        let penalty_gradient = self.system.penalty_gradient();
        let gradient_change = self.system.penalty_hessian_product(step);
        let column_rms = |j: usize| design.inlier_mean_squares[j / design.classes].sqrt();
        let largest_term = (0..v.len()).map(|j| point[j].abs() * column_rms(j)).fold(0.0, f64::max);
        let mut charge = 0.0;
        for j in 0..design.intercepts().end {
            let is_penalized = j < design.penalized_len();
            let factor = if is_penalized { penalty.factor(j, design.classes) } else { 0.0 };
            let (exact, weight) = match is_free[j] {
                true if is_penalized => (-penalty_gradient[j] - gradient_change[j], point[j].abs()),
                true => (0.0, point[j].abs()),
                false if penalty.is_bounded() || penalty.is_grouped() || column_rms(j) == 0.0 => {
                    continue;
                }
                // A weight that is zero here may contribute as much as any other at the minimum.
                false => {
                    (v[j] - penalty.soft_threshold(v[j], factor), largest_term / column_rms(j))
                }
            };
            let residual = v[j] - exact;
            let limit = MAX_CHARGED_RESIDUAL * self.negligible_errors[j];
            // A small residual costs less if it is left to the ridge.
            if !is_penalized || residual.abs() > 2.0 * penalty.l2 * factor * weight {
                v[j] = exact + (residual - residual.clamp(-limit, limit));
                charge += residual.abs().min(limit) * weight;
            }
        }
        charge
    }

    /// The squared size of the margins' terms whose rounding reaches the loss. In classification, one outlier in a row
    /// either saturates its loss or has a weight that makes it small. Only a second outlier could cancel it.
    fn squared_terms_reaching_loss(&self, squared_margin: f64) -> f64 {
        let NewtonSystem { linear, point, .. } = self.system;
        let design = linear.design;
        let total = design.squared_margin_terms(point);
        let from_outliers = |feature: usize| {
            let weights = &point[feature * design.classes..][..design.classes];
            let typical = TYPICAL_INLIER_FRACTION * design.inlier_mean_squares[feature];
            weights.iter().map(|w| w * w).sum::<f64>() * (design.mean_squares[feature] - typical)
        };
        match design.outlier_features().map(from_outliers).reduce(f64::max) {
            Some(largest) if design.loss.takes_classes() => {
                2.0 * (total - largest).max(1e-15 * total)
            }
            _ => total + squared_margin,
        }
    }
}

/// Estimates the rounding error of each entry of v from the size of its terms. That size is the root mean square of v
/// when each α is multiplied by a random factor of mean 0 and variance 1.
fn probe_v_errors(
    linear: &LinearObjective<'_>,
    stream: &mut Stream,
    alpha: &[f32],
) -> Result<Vec<f64>> {
    let ranks = linear.design.ranks();
    let Scratch { coefficients, row_mean, .. } = &linear.scratch;
    let mut rng = seeded_rng(ranks.rank() as u64, SeedPurpose::Weights);
    let mut squares = vec![0.0; row_mean.len()];
    for _ in 0..PROBES {
        let randomize = |&alpha: &f32| alpha * 3_f32.sqrt() * rng.random_range(-1.0..1.0);
        stream.write(coefficients.all(), &Vec::from_iter(alpha.iter().map(randomize)))?;
        stream.record(Op::MatTVec(linear.row_mean(coefficients, None, row_mean)))?;
        let probe = widen(&stream.fetch(row_mean.all())?);
        squares.iter_mut().zip(probe).for_each(|(sum, v)| *sum += v * v / PROBES as f64);
    }
    ranks.sum_f64(&mut squares)?;
    let relative_error = 2.0 * UNIT_ROUNDOFF * linear.design.sequential_rows().sqrt();
    Ok(squares.into_iter().map(|square| relative_error * square.sqrt()).collect())
}

/// The `errors` with random signs. No dual variables give v a part along a flat direction of columns whose penalty factor is
/// zero, so it has none there.
fn perturbation(
    linear: &LinearObjective<'_>,
    stream: &mut Stream,
    errors: &[f64],
) -> Result<Vec<f64>> {
    let (mut rng, classes) = (seeded_rng(0, SeedPurpose::Split), linear.design.classes);
    let mut signs = DMatrix::from_iterator(
        classes,
        errors.len() / classes,
        errors.iter().map(|_| if rng.random() { 1.0 } else { -1.0 }),
    );
    let aliased = if linear.penalty.has_factors() { linear.aliased(stream)? } else { &[] };
    for (class, mut signs) in signs.row_iter_mut().enumerate().filter(|_| !aliased.is_empty()) {
        let scaled = |column: usize, at: usize| {
            aliased[at].direction[column] * errors[column * classes + class]
        };
        let basis = DMatrix::from_fn(signs.len(), aliased.len(), scaled).qr().q();
        signs -= &signs * &basis * basis.transpose();
    }
    Ok(signs.iter().zip(errors).map(|(sign, error)| sign * error).collect())
}

/// Under the softmax, a feature's exact entries of v add up to zero over the classes. This restores that.
fn centre_over_classes(v: &mut [f64], classes: usize) {
    for feature in v.chunks_exact_mut(classes).filter(|_| classes > 1) {
        let mean = feature.iter().sum::<f64>() / classes as f64;
        feature.iter_mut().for_each(|v| *v -= mean);
    }
}
