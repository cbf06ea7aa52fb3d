//! Minimising over one working set, by proximal Newton steps with a line search (Lee, Sun and Saunders 2014).
//!
//! The gradient is always exact, so the Hessian need not be. A matrix is first summed over a sample of the rows, and is
//! corrected by BFGS while the margins move. Once the steps that a better one would save cost as much as that does, it is summed again over
//! twice the rows.

use std::sync::Arc;

use super::columns::ColumnHessian;
use super::gram::{GramHessian, Secant};
use super::line_search::{Iterate, MIN_DAMPING_OF_BOUND, NEGLIGIBLE_DECREASE};
use super::quadratic::{Model, StepHessian};
use super::set_penalty::{Distance, SetPenalty};
use crate::device::Stream;
use crate::linear::{ColumnMajor, DesignMatrix, LinearObjective, Restriction};
use crate::objective::Certifiable;
use crate::{Loss, Result};

const MAX_STEPS: usize = 100;
/// The first sample has this many rows for each weight, and at least `MIN_SAMPLE_ROWS`.
const SAMPLE_ROWS_PER_WEIGHT: usize = 16;
const MIN_SAMPLE_ROWS: usize = 2048;
/// Under the square loss a Hessian of all rows and weights leaves one step to take. That is worth this many reads of
/// rows that are in cache.
const MAX_EXACT_GRAM_PASSES: f64 = 32.0;
/// The factor by which a step with a good Hessian is taken to reduce the violation.
const GOOD_DECREASE: f64 = 0.02;
/// A model is minimised until its violation has fallen by this factor: with a matrix, and with columns.
const MATRIX_FORCING: f64 = 0.02;
const COLUMNS_FORCING: f64 = 0.1;
/// The least damping as a fraction of the Hessian's diagonal, which covers the rounding of `f32` sums.
const MIN_DAMPING_OF_DIAGONAL: f64 = 3e-7;
/// The time that a step spends on each margin, and that the host takes for a multiply-add of a factor, in picoseconds.
const MARGIN_TIME: f64 = 5000.0;
const FACTORING_TIME: f64 = 150.0;

/// When a solve ends: at either of these.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// The set's relative duality gap.
    pub gap: f64,
    /// The factor by which the violation has fallen.
    pub decrease: f64,
}

pub(super) struct Subproblem {
    pub set: Restriction,
    hessian: Hessian,
    /// The Levenberg-Marquardt damping, as a fraction of the greatest that the Hessian's diagonal could be.
    damping: f64,
}

enum Hessian {
    Columns(Arc<ColumnMajor>),
    Matrix {
        /// It is `None` until it is needed.
        matrix: Option<GramHessian>,
        sample_rows: usize,
        /// The steps that a better matrix would have saved.
        wasted_steps: f64,
    },
}

/// The rows that the first Hessian in `width` weights is summed over. A sample would miss the rare columns of sparse rows.
pub(super) fn first_sample_rows(design: &DesignMatrix, width: usize) -> usize {
    let wanted = (SAMPLE_ROWS_PER_WEIGHT * width / design.classes.min(4)).max(MIN_SAMPLE_ROWS);
    let cost_model = design.device.limits().cost_model;
    let gram_passes =
        width as f64 * cost_model.gram_multiply_add as f64 / cost_model.dense_read as f64;
    let is_exact = design.loss.kind == Loss::Square
        && width >= design.penalized_len()
        && gram_passes <= MAX_EXACT_GRAM_PASSES;
    if design.is_sparse() || is_exact || 2 * wanted > design.rows() {
        design.rows()
    } else {
        wanted
    }
}

impl Subproblem {
    pub fn by_columns(set: Restriction, columns: Arc<ColumnMajor>) -> Self {
        Self { set, hessian: Hessian::Columns(columns), damping: 0.0 }
    }

    /// It takes over the memory of the `previous` one, and its size of sample.
    pub fn by_matrix(
        design: &DesignMatrix,
        stream: &mut Stream,
        indices: Vec<usize>,
        previous: Option<Self>,
    ) -> Result<Self> {
        let mut sample_rows = first_sample_rows(design, indices.len());
        if let Some(Self { hessian: Hessian::Matrix { sample_rows: before, .. }, .. }) = &previous {
            sample_rows = sample_rows.max(*before);
        }
        let set =
            Restriction::on_device(design, stream, indices, previous.map(|previous| previous.set))?;
        Ok(Self {
            set,
            hessian: Hessian::Matrix { matrix: None, sample_rows, wasted_steps: 0.0 },
            damping: 0.0,
        })
    }

    pub fn is_by_columns(&self) -> bool {
        matches!(self.hessian, Hessian::Columns(_))
    }

    pub fn indices(&self) -> &[usize] {
        &self.set.indices
    }

    /// The set's entries of a vector over all weights.
    pub fn select(&self, vector: &[f64]) -> Vec<f64> {
        self.set.indices.iter().map(|&index| vector[index]).collect()
    }

    /// Moves the set's entries of `point`, in which the loss has this `gradient`, and the margins with them. Returns false if
    /// it ran out of epochs.
    pub fn solve(
        &mut self,
        problem: &mut LinearObjective<'_>,
        stream: &mut Stream,
        point: &mut [f64],
        gradient: Vec<f64>,
        goal: Goal,
        max_epochs: usize,
    ) -> Result<bool> {
        let design = problem.design;
        let penalty = &SetPenalty::new(design, problem.penalty, &self.set.indices);
        let mut at = Iterate { w: self.select(point), gradient, loss: problem.fetch_loss(stream)? };
        let distance_of =
            |at: &Iterate| penalty.distance(&at.w, &at.gradient, at.loss, design.smoothness);
        let mut distance = distance_of(&at);
        let rough_violation = goal.decrease * distance.violation;
        let wanted_violation =
            |d: Distance| (d.violation * (goal.gap / d.gap).min(1.0)).max(rough_violation);
        // A step reads this fraction of the data.
        let epochs_per_step = (self.set.row_len / design.mean_row_len as f64).min(1.0);
        let epochs = |steps: usize| (steps as f64 * epochs_per_step).ceil() as usize;
        let epochs_left = max_epochs.saturating_sub(problem.work_done().epochs);

        let (mut steps, mut idle_steps, mut has_epochs) = (0, 0, true);
        // Only a step can improve on a point that a check has just refused.
        while distance.violation > 0.0
            && (steps == 0 || distance.violation > wanted_violation(distance))
        {
            has_epochs = epochs(steps + 1) <= epochs_left;
            if !has_epochs || steps == MAX_STEPS || idle_steps == 3 {
                break;
            }
            let next = self.minimize_model(
                problem,
                stream,
                penalty,
                &at,
                distance.violation,
                wanted_violation(distance),
            )?;
            let previous = at.clone();
            let decrease =
                at.line_search(problem, stream, &self.set, penalty, &next, &mut self.damping)?;
            steps += 1;
            let before = std::mem::replace(&mut distance, distance_of(&at));
            let rate = distance.violation / before.violation;
            let is_negligible = decrease <= NEGLIGIBLE_DECREASE * (at.loss + penalty.value(&at.w));
            idle_steps += usize::from(rate > 0.7 && is_negligible || rate.is_nan());
            let secant = (!is_negligible).then(|| at.secant_from(&previous));
            self.review_matrix(
                design,
                secant,
                rate,
                wanted_violation(distance) / distance.violation,
            );
        }
        self.set.indices.iter().zip(at.w).for_each(|(&index, w)| point[index] = w);
        let work_done = problem.work_done();
        work_done.steps += steps as u64;
        work_done.epochs += epochs(steps);
        Ok(has_epochs)
    }

    /// The weights that Newton's step leads to. There is no use in a violation far below the one that is `wanted`.
    fn minimize_model(
        &mut self,
        problem: &LinearObjective<'_>,
        stream: &mut Stream,
        penalty: &SetPenalty,
        at: &Iterate,
        violation: f64,
        wanted: f64,
    ) -> Result<Vec<f64>> {
        let design = problem.design;
        let bounds = Vec::from_iter(
            penalty.coordinates.iter().map(|c| design.smoothness * c.scale * c.scale),
        );
        let step = NewtonStep { penalty, at, bounds: &bounds, damping: self.damping };
        // Under the square loss, a Hessian of all rows makes the model exact.
        let tolerance = |forcing: f64, rows: usize| match design.loss.kind == Loss::Square
            && rows == design.rows()
        {
            true => (0.3 * wanted).max(1e-6 * violation),
            false => (0.3 * wanted).max(forcing * violation),
        };
        Ok(match &mut self.hessian {
            Hessian::Columns(columns) => {
                let hessian = &mut ColumnHessian::new(
                    columns,
                    &self.set.indices,
                    problem.row_curvatures(stream)?,
                );
                step.minimum(hessian, violation, tolerance(COLUMNS_FORCING, design.rows()))
            }
            Hessian::Matrix { matrix, sample_rows, .. } => {
                let rows = *sample_rows;
                let matrix = match matrix {
                    Some(matrix) => matrix,
                    None => {
                        let entries = problem.restricted_hessian(stream, &self.set, rows)?;
                        let matrix =
                            matrix.insert(GramHessian::new(entries, &bounds, rows < design.rows()));
                        matrix.stiffen_aliased(penalty);
                        matrix
                    }
                };
                matrix.reset();
                step.minimum(matrix, violation, tolerance(MATRIX_FORCING, rows))
            }
        })
    }

    /// Drops the matrix if a better one would pay, and otherwise corrects it by any `secant`. The last step multiplied the violation by `rate`, and it has yet to be
    /// multiplied by `remaining`.
    fn review_matrix(
        &mut self,
        design: &DesignMatrix,
        secant: Option<Secant>,
        rate: f64,
        remaining: f64,
    ) {
        let Hessian::Matrix { matrix, sample_rows, wasted_steps } = &mut self.hessian else {
            return;
        };
        let rows = design.rows();
        if design.loss.kind == Loss::Square && *sample_rows == rows {
            return;
        }
        let log_rate = rate.clamp(GOOD_DECREASE, 0.9).ln();
        let waste_per_step = 1.0 - log_rate / GOOD_DECREASE.ln();
        *wasted_steps += waste_per_step;
        let steps_ahead = (remaining.clamp(1e-6, 1.0).ln() / log_rate).min(16.0);

        let cost_model = design.device.limits().cost_model;
        let next_rows = if 3 * *sample_rows > rows { rows } else { 2 * *sample_rows };
        let (width, classes, row_len) =
            (self.set.indices.len() as f64, design.classes as f64, self.set.row_len);
        let (read, summing) = match design.is_sparse() {
            true => (
                cost_model.sparse_read as f64 * classes,
                (row_len * classes).min(width).powi(2) * cost_model.sparse_read as f64,
            ),
            false => (
                cost_model.dense_read as f64 * (classes / 8.0).max(1.0),
                width * width * cost_model.gram_multiply_add as f64 * classes.min(2.0),
            ),
        };
        let step_time = cost_model.iteration_overhead as f64
            + rows as f64 * (row_len * read + classes * MARGIN_TIME)
            + 2.0 * width * width * FACTORING_TIME;
        let matrix_time = next_rows as f64 * summing + (0.6 * width).powi(3) / 6.0 * FACTORING_TIME;
        if (*wasted_steps + 0.5 * waste_per_step * steps_ahead) * step_time > matrix_time {
            (*matrix, *sample_rows, *wasted_steps) = (None, next_rows, 0.0);
        } else if let Some((matrix, secant)) = matrix.as_mut().zip(secant)
            && (matrix.refactoring_work() as f64) * FACTORING_TIME < step_time
        {
            matrix.update(&secant);
        }
    }
}

struct NewtonStep<'a> {
    penalty: &'a SetPenalty,
    at: &'a Iterate,
    /// The greatest that each entry of the Hessian's diagonal could be.
    bounds: &'a [f64],
    damping: f64,
}

impl NewtonStep<'_> {
    fn minimum(&self, hessian: &mut impl StepHessian, violation: f64, tolerance: f64) -> Vec<f64> {
        let damping = |(j, bound): (usize, &f64)| {
            MIN_DAMPING_OF_DIAGONAL * hessian.diagonal(j)
                + (MIN_DAMPING_OF_BOUND + self.damping) * bound
        };
        let damping = &Vec::from_iter(self.bounds.iter().enumerate().map(damping));
        let Iterate { w: start, gradient, .. } = self.at;
        Model { penalty: self.penalty, start, gradient, damping }
            .minimize(hessian, violation, tolerance)
    }
}
