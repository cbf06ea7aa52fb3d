//! Aliased columns: those that are a linear combination of earlier ones, as the last of a full set of indicators is.
//!
//! If no penalty tells their weights apart, the objective is flat in some direction. A Hessian's inverse would magnify
//! the gradient's rounding along it, until the weights were too large for `f32` to cancel. So the preconditioner
//! freezes an aliased column's weight, and the other columns fit the data without it.

use nalgebra::{DMatrix, DVector};

use super::LinearObjective;
use crate::Result;
use crate::device::Stream;
use crate::vector::inverse_cholesky;

/// A direction may be flat if a Gram matrix's curvature along it is at most this fraction of the diagonal. A matrix
/// that was summed in `f32` resolves no less.
const CANDIDATE_CURVATURE: f64 = 1e-5;
/// A direction is flat if its products with the rows show at most this fraction of the diagonal.
const FLAT_CURVATURE: f64 = 1e-10;
/// The most passes over the rows that are spent on testing candidates.
const MAX_PASSES: usize = 32;

/// A column that earlier ones nearly account for.
#[derive(Clone)]
pub(super) struct Candidate {
    column: usize,
    /// The nearly flat direction that shows it, of length 1 in the norm of the Gram matrix's diagonal.
    pub direction: DVector<f64>,
}

impl LinearObjective<'_> {
    pub(super) fn aliased_columns(&self, stream: &mut Stream) -> Result<Vec<usize>> {
        Ok(self.aliased(stream)?.iter().map(|aliased| aliased.column).collect())
    }

    /// Those among the unpenalised columns. The first call searches for them, and later calls reuse the result.
    pub(super) fn aliased(&self, stream: &mut Stream) -> Result<&[Candidate]> {
        if let Some(aliased) = self.aliased.get() {
            return Ok(aliased);
        }
        let (penalty, features) = (self.penalty, self.design.features);
        let is_penalized =
            |&column: &usize| penalty.l1.max(penalty.l2) * penalty.factor(column, 1) > 0.0;
        let penalized = Vec::from_iter((0..features).filter(is_penalized));
        let aliased = if penalized.len() == features {
            Vec::new()
        } else {
            self.find_aliased(stream, &penalized)?
        };
        Ok(self.aliased.get_or_init(|| aliased))
    }

    fn find_aliased(&self, stream: &mut Stream, penalized: &[usize]) -> Result<Vec<Candidate>> {
        let Some(gram) = self.sample_gram(stream)? else { return Ok(Vec::new()) };
        let mut gram = freeze_columns(penalized, gram);
        let coupled = self.coupling.as_ref().map(|c| c.default_gram(self.design.width()));
        coupled.iter().for_each(|coupled| gram += coupled);
        let candidates = candidates(gram);
        // A mixture of directions is flat only if all of them are. So a pass tests a group, and a failure halves it.
        let mut untested = vec![&candidates[..]];
        let mut aliased = Vec::new();
        for _ in 0..MAX_PASSES {
            let Some(group) = untested.pop().filter(|group| !group.is_empty()) else { break };
            let terms = group.iter().map(|c| &c.direction * (2.0 + (c.column as f64).sin()));
            let mixture = terms.sum::<DVector<f64>>() / (2.0 * (group.len() as f64).sqrt());
            let of_coupling = coupled.as_ref().map_or(0.0, |gram| mixture.dot(&(gram * &mixture)));
            if self.mean_square_product(stream, &mixture)? + of_coupling <= FLAT_CURVATURE {
                aliased.extend_from_slice(group);
            } else if group.len() > 1 {
                untested.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
            }
        }
        Ok(aliased)
    }

    /// The mean over all rows of (row·`direction`)².
    fn mean_square_product(&self, stream: &mut Stream, direction: &DVector<f64>) -> Result<f64> {
        let design = self.design;
        let mut point = vec![0.0; self.space.len];
        point.iter_mut().step_by(design.classes).zip(direction).for_each(|(w, &d)| *w = d as f32);
        let point = design.device.upload(stream, &point)?;
        let products = &self.scratch.coefficients;
        design.margins(stream, &point, None, products)?;
        let squares = stream.fetch(products.all())?.into_iter().map(|z| f64::from(z).powi(2));
        Ok(design.ranks().sum_scalar(squares.sum())? / design.rows() as f64)
    }
}

fn candidates(gram: DMatrix<f64>) -> Vec<Candidate> {
    let diagonal = gram.diagonal();
    let Some(factor) = inverse_cholesky(gram) else { return Vec::new() };
    let squared_norm = |direction: &DVector<f64>| direction.component_mul(direction).dot(&diagonal);
    // Row j of the inverse factor is column j less its fit by the earlier columns, scaled to a curvature of 1.
    let rows = factor.row_iter().map(|row| row.transpose()).enumerate();
    let candidate = |(column, row): (usize, DVector<f64>)| {
        // A step of inverse iteration removes the bias due to the damping that factoring adds.
        let direction = factor.tr_mul(&(&factor * row.component_mul(&diagonal)));
        Candidate { column, direction: &direction / squared_norm(&direction).sqrt() }
    };
    rows.filter(|(_, row)| CANDIDATE_CURVATURE * squared_norm(row) > 1.0).map(candidate).collect()
}

/// Gives `columns` so much curvature that the matrix's inverse does not move their weights.
pub(super) fn freeze_columns(columns: &[usize], mut hessian: DMatrix<f64>) -> DMatrix<f64> {
    columns.iter().for_each(|&column| hessian[(column, column)] *= 1e6);
    hessian
}
