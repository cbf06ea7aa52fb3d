//! The working-set method along a path of penalties.
//!
//! The pass that certifies a point also screens for the next, by the sequential strong rule (Tibshirani et al. 2012). So a set
//! and its Hessian serve many penalties. If a set is far smaller than the data, several points are solved in it before one pass
//! checks them all. The path goes back to the first that fails.

use super::subproblem::Goal;
use super::{FIRST_GOAL, WorkingSet};
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::driver::{Method, StoppingRule};
use crate::linear::LinearObjective;
use crate::objective::{Certifiable, Certificate, Refinement, Smooth, WorkDone};
use crate::penalty::Penalty;
use crate::vector::widen;

/// The rounds that a point gets before it is reported as not certified.
const MAX_ATTEMPTS: usize = 3;
/// The most points that one pass checks. Each takes the data to be this many more times the size of the set.
const MAX_POINTS_PER_PASS: usize = 6;
const DATA_PER_SET: f64 = 2.0;

pub(crate) struct PathSolver<'a> {
    pub objective: LinearObjective<'a>,
    pub method: WorkingSet,
    /// The loss's gradient at the method's point, and the l1 that the point is for.
    known: Option<(Vec<f64>, f64)>,
}

pub(crate) struct SolvedPoint {
    pub certificate: Certificate,
    /// Whether it has a gap within the tolerance.
    pub is_certified: bool,
    pub work_done: WorkDone,
}

impl<'a> PathSolver<'a> {
    pub fn new(objective: LinearObjective<'a>, x: Buffer, rule: &StoppingRule) -> Self {
        Self { objective, method: WorkingSet::new(x, rule.tolerance), known: None }
    }

    /// Solves at one or more of the first `penalties`. Only the last point may be uncertified, and the objective and the
    /// method are left at that one.
    pub fn advance(
        &mut self,
        stream: &mut Stream,
        rule: &StoppingRule,
        penalties: &[&'a Penalty],
    ) -> Result<Vec<SolvedPoint>> {
        self.set_penalty(penalties[0], WorkDone::default());
        self.round(stream, rule)?;
        let mut points = match self.points_per_pass() {
            0 => vec![self.check(stream, rule)?],
            count => self.solve_ahead(stream, rule, &penalties[..count.min(penalties.len())])?,
        };
        let last = points.last_mut().expect("a point");
        for attempts in 1.. {
            self.known = Some((
                std::mem::take(&mut last.certificate.loss_gradient),
                self.objective.penalty.l1,
            ));
            if last.is_certified {
                break;
            } else if attempts == MAX_ATTEMPTS || !last.certificate.objective.is_finite() {
                self.known = None;
                break;
            }
            self.round(stream, rule)?;
            *last = self.check(stream, rule)?;
        }
        Ok(points)
    }

    /// Takes one round at the objective's own penalty, and checks it.
    pub fn solve_once(&mut self, stream: &mut Stream, rule: &StoppingRule) -> Result<Certificate> {
        self.round(stream, rule)?;
        Ok(self.check(stream, rule)?.certificate)
    }

    fn set_penalty(&mut self, penalty: &'a Penalty, work_done: WorkDone) {
        self.objective.penalty = penalty;
        *self.objective.work_done() = work_done;
        self.method.goal = FIRST_GOAL * self.method.tolerance;
    }

    fn round(&mut self, stream: &mut Stream, rule: &StoppingRule) -> Result<()> {
        let Self { objective, method, known } = self;
        let Some((gradient, last_l1)) = known.take() else {
            return method.round(objective, stream, rule.max_epochs).map(drop);
        };
        // The strong rule takes a gradient to change no faster than its threshold does.
        let l1 = objective.penalty.l1;
        let screening = if l1 > 0.0 { (2.0 - last_l1 / l1).clamp(0.5, 1.0) } else { 1.0 };
        method.solve_sets(objective, stream, gradient, screening, rule.max_epochs).map(drop)
    }

    fn check(&mut self, stream: &mut Stream, rule: &StoppingRule) -> Result<SolvedPoint> {
        let objective = &mut self.objective;
        let dual = objective.loss_derivatives().cloned();
        let pending = objective.begin_certificate(stream, self.method.point(), dual.as_ref())?;
        let mut certificate = objective.finish_certificate(pending)?;
        if !certificate.is_gap
            && certificate.optimality <= rule.tolerance
            && let Refinement::Met(refined) =
                objective.refine(stream, &certificate, rule.tolerance)?
        {
            certificate = *refined;
        }
        Ok(SolvedPoint::new(certificate, rule, *objective.work_done()))
    }

    /// How many points to solve in the present set before a pass checks them. It is 0 if checks cannot be deferred.
    fn points_per_pass(&self) -> usize {
        let (LinearObjective { design, penalty, .. }, weights) =
            (&self.objective, &self.method.weights);
        let Some(subproblem) = &self.method.subproblem else { return 0 };
        let nonzeros = |weights: &[f64]| weights.iter().filter(|&&w| w != 0.0).count();
        if !penalty.is_coercive(design.features)
            || nonzeros(&subproblem.select(weights)) < nonzeros(weights)
        {
            return 0;
        }
        let count = (design.mean_row_len as f64 / (DATA_PER_SET * subproblem.set.row_len)) as usize;
        let words = MAX_POINTS_PER_PASS * design.width().max(design.rows());
        let fits = design.device.fits_budget(4 * words)
            && 2 * words <= design.device.limits().max_binding_words;
        // Several sums of sparse rows cost as much together as apart.
        count.min(if fits && !design.is_sparse() && design.classes == 1 {
            MAX_POINTS_PER_PASS
        } else {
            1
        })
    }

    /// Solves at the `penalties` after the first, which is done, in the same set. Returns the points up to the first that
    /// fails its check.
    fn solve_ahead(
        &mut self,
        stream: &mut Stream,
        rule: &StoppingRule,
        penalties: &[&'a Penalty],
    ) -> Result<Vec<SolvedPoint>> {
        let (mut checks, mut work) = (Vec::new(), Vec::new());
        for (index, penalty) in penalties.iter().enumerate() {
            if index > 0 {
                self.set_penalty(penalty, WorkDone::default());
            }
            let (objective, WorkingSet { subproblem, weights, goal, .. }) =
                (&mut self.objective, &mut self.method);
            let subproblem = subproblem.as_mut().expect("a set");
            if index > 0 {
                let gradient = objective.restricted_gradient(stream, &subproblem.set)?;
                subproblem.solve(
                    objective,
                    stream,
                    weights,
                    gradient,
                    Goal { gap: *goal, decrease: 0.0 },
                    rule.max_epochs,
                )?;
            }
            checks.push(objective.defer_check(
                stream,
                &subproblem.set,
                &subproblem.select(weights),
            )?);
            work.push(*objective.work_done());
        }

        let mut points = Vec::new();
        for (index, v) in
            self.objective.deferred_row_means(stream, &checks)?.into_iter().enumerate()
        {
            self.set_penalty(penalties[index], work[index]);
            points.push(SolvedPoint::new(
                self.objective.finish_deferred(&mut checks[index], v)?,
                rule,
                work[index],
            ));
            if !points[index].is_certified {
                self.objective.return_to(stream, &checks[index])?;
                self.method.weights = widen(&points[index].certificate.point);
                break;
            }
        }
        if penalties.len() > 1 {
            self.method.is_set_spent = true;
            self.method.write_point(stream)?;
        }
        Ok(points)
    }
}

impl SolvedPoint {
    fn new(certificate: Certificate, rule: &StoppingRule, work_done: WorkDone) -> Self {
        let is_certified = certificate.is_gap && certificate.optimality <= rule.tolerance;
        Self { certificate, is_certified, work_done }
    }
}
