//! Newton's equation Hδ = −r at a point, over the free weights, solved by preconditioned conjugate gradients.
//!
//! The device takes the loss's Hessian products. The vectors stay on the host in `f64`, since the step is far smaller
//! than the weights, and the residual far smaller than the gradient's terms.

use nalgebra::{DMatrix, DVector};

use crate::Result;
use crate::device::op::LossQuery;
use crate::device::{Buffer, Stream};
use crate::linear::LinearObjective;
use crate::linear::objective::Scratch;
use crate::objective::Certificate;
use crate::splitting::{MultiplierCorrection, SplitGap};
use crate::vector::{add_to, dot, inverse_cholesky, widen};

/// The fraction of the greatest curvature that is added to the diagonal, so that collinear columns give a finite step.
const DAMPING: f64 = 1e-8;
/// The limit on the number of preconditioners times their cubed width. Past it, they are diagonal.
const MAX_FACTORING_WORK: f64 = 1e10;

pub(super) struct NewtonSystem<'a> {
    pub linear: &'a LinearObjective<'a>,
    pub point: Vec<f64>,
    /// The point's margins, once a pass has filled them in.
    pub margins: Buffer,
    /// The vector that the device multiplies the rows by: the point at first, and then each step.
    pub operand: Buffer,
    /// Whether each entry of the point can move either way without meeting a kink or a bound.
    pub is_free: Vec<bool>,
    pub correction: Option<MultiplierCorrection<'a>>,
}

/// An approximate inverse of one class's block of the Hessian.
pub(super) enum BlockPreconditioner {
    /// The inverse T of a Cholesky factor. The preconditioner is TᵀT.
    InverseFactor(DMatrix<f64>),
    Diagonal(DVector<f64>),
}

pub(super) struct StoppingRule {
    /// The residual that is small enough, for each entry.
    pub residuals: Vec<f64>,
    /// A step that lowers the quadratic model by more than this shows that the point misses the tolerance.
    pub max_decrease: f64,
    pub max_iterations: usize,
}

impl<'a> NewtonSystem<'a> {
    pub fn new(
        linear: &'a LinearObjective<'a>,
        stream: &mut Stream,
        certificate: &Certificate,
    ) -> Result<Self> {
        let design = linear.design;
        let point = widen(&certificate.point);
        let mut is_free =
            linear.penalty.free_mask(&point[..design.penalized_len()], design.classes);
        is_free.resize(design.intercepts().end, true);
        is_free.resize(linear.space.len, false);
        Ok(Self {
            linear,
            margins: design.device.alloc(linear.scratch.products.len())?,
            operand: design.device.upload(stream, &certificate.point)?,
            is_free,
            correction: linear
                .split_gap(&point, certificate.split.as_ref())
                .map(MultiplierCorrection::new),
            point,
        })
    }

    pub fn weights(&self) -> &[f64] {
        &self.point[..self.linear.design.penalized_len()]
    }

    pub fn split_gap(&self) -> Option<&SplitGap<'a>> {
        self.correction.as_ref().map(|correction| &correction.split_gap)
    }

    /// v + Aᵀβ, or v if there is no coupling.
    pub fn with_multipliers(&self, v: &[f64]) -> Vec<f64> {
        self.split_gap().map_or_else(|| v.to_vec(), |gap| gap.lagrangian_gradient(v))
    }

    pub fn penalty_gradient(&self) -> Vec<f64> {
        self.linear.penalty.gradient(self.weights(), self.linear.design.classes)
    }

    /// r = v + Aᵀβ + R′(w). Only its free entries are meaningful.
    pub fn objective_gradient(&self, v: &[f64]) -> Vec<f64> {
        let mut gradient = self.with_multipliers(v);
        add_to(&mut gradient, &self.penalty_gradient());
        gradient
    }

    /// The change in v that `step` makes. The change in each row's α is left in the scratch's coefficients.
    pub fn loss_hessian_product(&self, stream: &mut Stream, step: &[f64]) -> Result<Vec<f64>> {
        let linear = self.linear;
        let Scratch { products, row_mean, .. } = &linear.scratch;
        stream
            .write(self.operand.all(), &Vec::from_iter(step.iter().map(|&value| value as f32)))?;
        let loss =
            linear.exact_loss_query(&self.margins, LossQuery::HessianProduct(products.all()));
        stream.record(linear.direction_pass(&self.operand, loss, None, row_mean))?;
        let mut product = widen(&stream.fetch(row_mean.all())?);
        linear.design.ranks().sum_f64(&mut product).map(|()| product)
    }

    pub fn penalty_hessian_product(&self, step: &[f64]) -> Vec<f64> {
        let w = self.weights();
        self.linear.penalty.hessian_product(w, &step[..w.len()], self.linear.design.classes)
    }

    fn damping(&self, index: usize) -> f64 {
        let design = self.linear.design;
        DAMPING * design.smoothness * design.inlier_mean_squares[index / design.classes]
    }

    fn hessian_product(&self, stream: &mut Stream, step: &[f64]) -> Result<Vec<f64>> {
        let mut product = self.loss_hessian_product(stream, step)?;
        add_to(&mut product, &self.penalty_hessian_product(step));
        if let Some(correction) = &self.correction {
            correction.add_hessian_product(step, &mut product);
        }
        for (j, entry) in product.iter_mut().enumerate() {
            *entry = if self.is_free[j] { *entry + self.damping(j) * step[j] } else { 0.0 };
        }
        Ok(product)
    }

    /// One preconditioner for each class, or a single one if all would be equal.
    pub fn preconditioners(&self, stream: &mut Stream) -> Result<Vec<BlockPreconditioner>> {
        let design = self.linear.design;
        let is_uniform = |column: &[bool]| column.iter().all(|&is_free| is_free == column[0]);
        let are_equal =
            self.correction.is_none() && self.is_free.chunks(design.classes).all(is_uniform);
        let count = if are_equal { 1 } else { design.classes };
        let is_affordable = count as f64 * (design.width() as f64).powi(3) <= MAX_FACTORING_WORK;
        let hessian =
            if is_affordable { self.linear.hessian_at(stream, &self.margins)? } else { None };
        let for_class = |class| match hessian.clone().and_then(|h| self.factor_block(h, class)) {
            Some(factor) => BlockPreconditioner::InverseFactor(factor),
            None => BlockPreconditioner::Diagonal(self.inverse_diagonal(class)),
        };
        Ok((0..count).map(for_class).collect())
    }

    fn factor_block(&self, mut hessian: DMatrix<f64>, class: usize) -> Option<DMatrix<f64>> {
        let width = self.linear.design.width();
        self.correction.iter().for_each(|correction| hessian += correction.hessian(class, width));
        let is_free = |column: usize| self.is_free[column * self.linear.design.classes + class];
        let entry = |j, k| if is_free(j) && is_free(k) { hessian[(j, k)] } else { 0.0 };
        inverse_cholesky(DMatrix::from_fn(width, width, entry))
    }

    fn inverse_diagonal(&self, class: usize) -> DVector<f64> {
        let LinearObjective { design, penalty, .. } = self.linear;
        let coupled = self
            .correction
            .as_ref()
            .map_or(Vec::new(), |correction| correction.hessian_diagonal(class));
        DVector::from_fn(design.width(), |column, _| {
            let of_loss = design.smoothness * design.mean_squares[column];
            (of_loss
                + penalty.ridge_of(column, design.features)
                + coupled.get(column).unwrap_or(&0.0))
            .max(1e-30)
            .recip()
        })
    }

    fn precondition(&self, preconditioners: &[BlockPreconditioner], residual: &[f64]) -> Vec<f64> {
        let classes = self.linear.design.classes;
        let mut result = vec![0.0; residual.len()];
        for (class, preconditioner) in (0..classes).zip(preconditioners.iter().cycle()) {
            let entries = residual[class..].iter().step_by(classes).copied();
            let block = DVector::from_iterator(residual.len() / classes, entries);
            let block = match preconditioner {
                BlockPreconditioner::InverseFactor(factor) => factor.tr_mul(&(factor * block)),
                BlockPreconditioner::Diagonal(inverse) => inverse.component_mul(&block),
            };
            let entries = result[class..].iter_mut().step_by(classes);
            entries.zip(&block).for_each(|(to, from)| *to = *from);
        }
        result
    }

    /// The step that cancels `gradient` at the free weights, as nearly as the iterations allow. It is `None` if the
    /// step's decrease exceeds the rule's limit.
    pub fn solve(
        &self,
        stream: &mut Stream,
        preconditioners: &[BlockPreconditioner],
        gradient: &[f64],
        stopping: &StoppingRule,
    ) -> Result<Option<Vec<f64>>> {
        let entries = gradient.iter().zip(&self.is_free);
        let mut residual =
            Vec::from_iter(entries.map(|(&g, &is_free)| if is_free { -g } else { 0.0 }));
        let mut step = vec![0.0; residual.len()];
        let mut direction = step.clone();
        let mut last_squared_norm = f64::INFINITY;
        let mut decrease = 0.0;
        for _ in 0..stopping.max_iterations {
            if residual.iter().zip(&stopping.residuals).all(|(r, allowed)| r.abs() <= *allowed) {
                break;
            }
            let preconditioned = self.precondition(preconditioners, &residual);
            let squared_norm = dot(&residual, &preconditioned);
            let momentum = squared_norm / last_squared_norm;
            direction.iter_mut().zip(preconditioned).for_each(|(d, r)| *d = r + momentum * *d);
            let product = self.hessian_product(stream, &direction)?;
            let step_size = squared_norm / dot(&direction, &product);
            if !(step_size.is_finite() && step_size > 0.0) {
                break;
            }
            last_squared_norm = squared_norm;
            decrease += 0.5 * step_size * squared_norm;
            step.iter_mut().zip(&direction).for_each(|(s, d)| *s += step_size * d);
            let damping_term: f64 =
                step.iter().enumerate().map(|(j, s)| 0.5 * self.damping(j) * s * s).sum();
            if decrease - damping_term > stopping.max_decrease {
                return Ok(None);
            }
            residual.iter_mut().zip(product).for_each(|(r, product)| *r -= step_size * product);
        }
        Ok(Some(step))
    }
}
