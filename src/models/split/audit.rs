//! What a coupling adds to a check, in `f64` on the host.
//!
//! Each norm adds radius·‖Aw − c‖ − β·(Aw − c) to a duality gap, which is at least zero, and Aᵀβ to
//! the gradient that the plain penalty must balance.

use std::ops::Range;

use super::{Coupling, Terms};
use crate::models::space::widen;

/// The multipliers and any y, as a check read them.
#[derive(Clone)]
pub(crate) struct Split {
    pub beta: Vec<f32>,
    pub y: Vec<f32>,
    pub rho: f64,
}

/// How far a method that splits its penalty, as Aw + By = c, is from its two conditions.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Residuals {
    #[serde(rename = "primal_residual")]
    primal: f64,
    #[serde(rename = "dual_residual")]
    dual: f64,
    rho: f64,
    /// The same two, each as a share of its own scale.
    #[serde(skip)]
    pub(crate) shares: [f64; 2],
}

impl Residuals {
    /// ‖Aw + By − c‖.
    pub fn primal(&self) -> f64 {
        self.primal
    }

    /// The norm of the Lagrangian's gradient in the weights.
    pub fn dual(&self) -> f64 {
        self.dual
    }

    /// The penalty parameter that the method had come to.
    pub fn rho(&self) -> f64 {
        self.rho
    }
}

#[derive(Clone)]
pub(crate) struct Audit<'a> {
    coupling: &'a Coupling,
    terms: &'a Terms,
    rho: f64,
    y: Vec<f64>,
    /// Aw + By − c.
    image: Vec<f64>,
    /// Within their balls, whatever rounding did.
    beta: Vec<f64>,
    /// What the image is large or small beside: its parts, and the move that the multipliers stand for.
    scale: f64,
}

impl<'a> Audit<'a> {
    pub fn new(coupling: &'a Coupling, w: &[f64], split: &Split) -> Self {
        let terms = &*coupling.terms;
        let (y, image, beta) = (widen(&split.y), terms.image(w), widen(&split.beta));
        let mut audit = Self { coupling, terms, rho: split.rho, y, image, beta, scale: 0.0 };
        for (indices, row) in terms.norms() {
            let beta = &mut audit.beta[indices];
            let share = (terms.radii[row] / norm(beta)).min(1.0);
            beta.iter_mut().for_each(|beta| *beta *= share);
        }
        let moves = audit.weighed(&audit.beta, f64::recip) / coupling.usual;
        audit.scale = audit.weighed(&audit.image, |factor| factor).max(moves);
        if let Some(equation) = &terms.equation {
            let (low, high) = equation.penalty.inner_bounds();
            audit.y.iter_mut().for_each(|y| *y = y.clamp(low.into(), high.into()));
            let by = equation.b.times(&audit.y, terms.classes);
            audit.image.iter_mut().zip(by).for_each(|(image, by)| *image += by);
        }
        audit
    }

    /// The norm of values over the leading rows, with each square weighed by its row's factor.
    fn weighed(&self, values: &[f64], shape: impl Fn(f64) -> f64) -> f64 {
        weighed(
            values,
            self.coupling.stiffness.iter().map(|&factor| shape(factor)),
            self.terms.classes,
        )
    }

    /// The norms that the plain penalty does not hold.
    fn structured(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        self.terms.norms().filter(|(_, row)| !self.terms.plain.contains(row))
    }

    fn owed(&self, norms: impl Iterator<Item = (Range<usize>, usize)>, share: f64) -> f64 {
        let owed = |(indices, row): (Range<usize>, usize)| {
            let (image, beta) = (&self.image[indices.clone()], &self.beta[indices]);
            self.terms.radii[row] * norm(image) - share * dot(image, beta)
        };
        norms.map(owed).sum::<f64>().max(0.0)
    }

    /// The penalty, but for its plain part.
    pub fn value(&self) -> f64 {
        let of_y = self.terms.equation.iter().map(|e| e.penalty.value(&self.y, self.terms.classes));
        self.gap(0.0) + of_y.sum::<f64>()
    }

    /// Its part of the gap, with the multipliers scaled by `share`.
    pub fn gap(&self, share: f64) -> f64 {
        self.owed(self.structured(), share)
    }

    /// The part of a gap that all the multipliers owe.
    pub fn slack(&self) -> f64 {
        let bound = self.terms.bound() * self.terms.classes;
        self.owed(self.terms.norms(), 1.0) + dot(&self.image[..bound], &self.beta).abs()
    }

    /// `gradient + Aᵀβ`, without the plain penalty's rows.
    pub fn pulled(&self, gradient: &[f64]) -> Vec<f64> {
        let (classes, plain, mut beta) = (self.terms.classes, &self.terms.plain, self.beta.clone());
        beta[plain.start * classes..plain.end * classes].fill(0.0);
        let (mut sum, pull) = (gradient.to_vec(), self.terms.transposed.times(&beta, classes));
        sum.iter_mut().zip(pull).for_each(|(sum, pull)| *sum += pull);
        sum
    }

    /// Whether Aw + By = c must hold.
    pub fn is_binding(&self) -> bool {
        self.terms.equation.is_some()
    }

    /// Where each feature has rows to itself: the multipliers with which Aᵀβ is less by `excess`, and
    /// the largest factor, up to 1, that brings them back within their balls.
    pub fn absorbing(&self, excess: &[f64]) -> (Self, f64) {
        let (terms, mut audit) = (self.terms, self.clone());
        for (feature, excess) in excess.chunks_exact(terms.classes).enumerate() {
            let copies = terms.copies(feature).map(|(row, value)| (row, f64::from(value)));
            let room: f64 = copies.clone().map(|(row, value)| terms.radii[row] * value.abs()).sum();
            for (row, value) in copies {
                let share = terms.radii[row].copysign(value) / room;
                let beta = audit.beta[row * terms.classes..].iter_mut();
                beta.zip(excess).for_each(|(beta, excess)| *beta -= share * excess);
            }
        }
        let shares =
            self.structured().map(|(indices, row)| terms.radii[row] / norm(&audit.beta[indices]));
        let share = shares.fold(1.0, f64::min);
        (audit, share)
    }

    pub fn covers_all(&self) -> bool {
        self.terms.covers_all
    }

    /// How far any equation is from holding, and its y from being the best, relatively.
    pub fn violation(&self) -> f64 {
        let Some((equation, slack)) =
            self.terms.equation.as_ref().zip(self.coupling.slack.as_ref())
        else {
            return 0.0;
        };
        let classes = self.terms.classes;
        let stiffness = |index: usize| self.coupling.usual / slack.host_rates[index / classes];
        let pulls = equation.transposed.times(&self.beta, classes).into_iter().enumerate();
        let pulls = pulls.map(|(index, pull)| stiffness(index) * self.y[index] - pull);
        let mut moves = equation.penalty.minimizer(pulls, stiffness, classes);
        moves.iter_mut().zip(&self.y).for_each(|(next, y)| *next -= y);
        let of_y = weighed(&moves, slack.host_rates.iter().map(|rate| rate.recip()), classes);
        let of_rows = self.weighed(&self.image[..self.terms.bound() * classes], |factor| factor);
        of_y.max(of_rows) / self.scale.max(f64::MIN_POSITIVE)
    }

    /// Calls `visit` with each norm's multipliers, and the share of Aw − c + β/ρ that y would leave
    /// to them. It is 1 where y would be zero.
    pub(super) fn project(&self, mut visit: impl FnMut(Range<usize>, f64, f64)) {
        for (indices, row) in self.terms.norms() {
            let rho = self.rho * self.coupling.stiffness[row];
            let squares = indices.clone().map(|at| (self.beta[at] + rho * self.image[at]).powi(2));
            visit(indices, rho, (self.terms.radii[row] / squares.sum::<f64>().sqrt()).min(1.0));
        }
    }

    /// `gradient` is that of the loss, and `l2` the ridge on `w`.
    pub fn residuals(&self, w: &[f64], mut gradient: Vec<f64>, l2: f64) -> Residuals {
        let mut primal = self.image.clone();
        self.project(|indices, rho, share| {
            indices.for_each(|at| {
                primal[at] = share * primal[at] + (share - 1.0) * self.beta[at] / rho
            })
        });
        let pull = self.terms.transposed.times(&self.beta, self.terms.classes);
        gradient
            .iter_mut()
            .zip(pull.iter().zip(w))
            .for_each(|(sum, (pull, w))| *sum += pull + l2 * w);
        let size =
            |of: &[f64]| weighed(of, self.coupling.rates.iter().copied(), self.terms.classes);
        let shares =
            [self.weighed(&primal, |factor| factor) / self.scale, size(&gradient) / size(&pull)];
        Residuals { primal: norm(&primal), dual: norm(&gradient), rho: self.rho, shares }
    }
}

fn weighed(values: &[f64], weights: impl Iterator<Item = f64>, classes: usize) -> f64 {
    let squares = values.chunks_exact(classes).zip(weights).map(|(x, weight)| weight * dot(x, x));
    squares.sum::<f64>().sqrt()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(super) fn norm(values: &[f64]) -> f64 {
    if let [only] = values { only.abs() } else { dot(values, values).sqrt() }
}
