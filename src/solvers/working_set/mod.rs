//! A working-set method (Johnson and Guestrin 2015; Massias, Gramfort and Salmon 2018), for penalties that make weights zero.
//!
//! ```text
//! repeat:
//!     one pass over the data gives the gradient in all weights
//!     the working set is the weights that are not zero, and those that are nearest to leaving zero     (selection)
//!     minimise over that set by proximal Newton steps                                                  (subproblem)
//!         each step minimises the penalty plus a quadratic model of the loss, on the host              (quadratic)
//! ```
//!
//! A set is solved only roughly until a pass finds that no weight outside it would move. The certificate is for the whole
//! problem, and any weight that it finds wanting joins the next set.

mod along_path;
mod cholesky;
mod columns;
mod gram;
mod line_search;
mod quadratic;
mod selection;
mod set_penalty;
mod simd;
mod subproblem;

use std::sync::Arc;

pub(super) use along_path::PathSolver;
use selection::Ranking;
use subproblem::{Goal, Subproblem};

use crate::device::{Buffer, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::{
    ColumnMajor, DesignMatrix, LinearObjective, MAX_SPARSE_GRAM_WIDTH, Restriction,
};
use crate::objective::{Certifiable, Smooth};
use crate::solvers::spec::{Manual, OnLinear, Penalties, SolverSpec};
use crate::storage::Checkpointer;
use crate::vector::{State, state, widen};
use crate::{Error, Result};

pub(crate) static WORKING_SET: SolverSpec = SolverSpec {
    name: "working-set",
    manual: Manual {
        source: "Massias, Gramfort and Salmon 2018; Lee, Sun and Saunders 2014",
        memory: "the set's columns, and its Hessian",
        rate: "superlinear in its steps",
    },
    takes_log_link: true,
    penalties: Penalties::SimpleWithFactors,
    is_preconditioned: false,
    is_compared: true,
    check_size: |_, prepared, penalty| {
        let largest_group = penalty.groups.iter().map(Vec::len).max().unwrap_or(0);
        match (largest_group + 1) * prepared.classes() {
            ..=MAX_SPARSE_GRAM_WIDTH => Ok(()),
            weights => Err(Error::Limit(format!(
                "a group and the intercepts have {weights} weights, past working-set's limit of {MAX_SPARSE_GRAM_WIDTH}"
            ))),
        }
    },
    linear: OnLinear::FullGradient(|job, _, _, x| {
        Ok(Box::new(WorkingSet::new(x, job.stopping_rule().tolerance)))
    }),
    ..SolverSpec::DEFAULT
};

/// The first goal for a set's own duality gap, as a fraction of the tolerance.
const FIRST_GOAL: f64 = 0.4;
/// The factor on that goal each time that it has been reached, and a check has not been passed.
const GOAL_DECREASE: f64 = 0.25;
/// A set that may be incomplete is solved until its violation has fallen by this factor.
const ROUGH_DECREASE: f64 = 0.3;
/// A round ends at the next new set once it has read this many values, or taken this many sets.
const VALUES_PER_ROUND: usize = 1 << 30;
const SETS_PER_ROUND: usize = 16;

pub(crate) struct WorkingSet {
    x: Buffer,
    /// The point, with the digits that `x` lacks.
    weights: Vec<f64>,
    tolerance: f64,
    /// The relative duality gap that a complete set is solved to.
    goal: f64,
    subproblem: Option<Subproblem>,
    /// Whether the set is to be replaced, even if it still covers what screening leaves.
    is_set_spent: bool,
    columns: Option<Arc<ColumnMajor>>,
}

impl WorkingSet {
    fn new(x: Buffer, tolerance: f64) -> Self {
        let goal = FIRST_GOAL * tolerance;
        Self {
            x,
            weights: Vec::new(),
            tolerance,
            goal,
            subproblem: None,
            is_set_spent: false,
            columns: None,
        }
    }

    /// Solves working sets until one seems complete, or the round is long enough. For the first, a weight is screened out if
    /// its gradient is within `screening` times its threshold.
    fn solve_sets(
        &mut self,
        problem: &mut LinearObjective<'_>,
        stream: &mut Stream,
        mut gradient: Vec<f64>,
        mut screening: f64,
        max_epochs: usize,
    ) -> Result<RoundEnd> {
        let design = problem.design;
        let first_epoch = problem.work_done().epochs;
        let round_epochs = VALUES_PER_ROUND.div_ceil(design.rows() * design.mean_row_len);
        let mut round_end = RoundEnd::Complete;
        for sets in 0.. {
            let ranking = Ranking::new(problem, &self.weights, &gradient, screening);
            let is_kept = !std::mem::take(&mut self.is_set_spent)
                && self
                    .subproblem
                    .as_ref()
                    .is_some_and(|kept| ranking.is_covered_by(kept.indices()));
            let is_long =
                sets >= SETS_PER_ROUND || problem.work_done().epochs - first_epoch >= round_epochs;
            if is_long && !is_kept {
                break;
            }
            let mut is_complete = is_kept;
            if !is_kept {
                let next =
                    select(design, stream, &ranking, self.subproblem.take(), &mut self.columns)?;
                let indices = self.subproblem.insert(next).indices();
                is_complete = ranking.is_exhausted_by(indices)
                    || screening < 1.0 && ranking.is_covered_by(indices);
            }
            let goal =
                Goal { gap: self.goal, decrease: if is_complete { 0.0 } else { ROUGH_DECREASE } };
            problem.work_done().epochs += 1;
            let subproblem = self.subproblem.as_mut().expect("selected above");
            let in_set = subproblem.select(&gradient);
            let is_solved =
                subproblem.solve(problem, stream, &mut self.weights, in_set, goal, max_epochs)?;
            if !is_solved || !is_complete && problem.work_done().epochs >= max_epochs {
                round_end = RoundEnd::Truncated;
                break;
            }
            if is_complete {
                self.goal *= GOAL_DECREASE;
                break;
            }
            (gradient, screening) = (widen(&problem.fetch_gradient(stream)?), 1.0);
        }
        self.write_point(stream).map(|()| round_end)
    }

    fn write_point(&self, stream: &mut Stream) -> Result<()> {
        stream.write(self.x.all(), &Vec::from_iter(self.weights.iter().map(|&w| w as f32)))
    }
}

/// The subproblem that follows the `previous` one. The copy by `columns` is made when it is first needed.
fn select(
    design: &DesignMatrix,
    stream: &mut Stream,
    ranking: &Ranking<'_>,
    previous: Option<Subproblem>,
    columns: &mut Option<Arc<ColumnMajor>>,
) -> Result<Subproblem> {
    if !previous.as_ref().is_some_and(Subproblem::is_by_columns) {
        let (indices, suits_columns) = ranking.for_matrix();
        if !(suits_columns && (columns.is_some() || ColumnMajor::is_possible(design))) {
            return Subproblem::by_matrix(design, stream, indices, previous);
        }
    }
    drop(previous);
    let columns = match columns {
        Some(columns) => columns,
        None => columns.insert(Arc::new(ColumnMajor::new(design, stream)?)),
    };
    let set = Restriction::on_host(design, ranking.for_columns(), columns.clone());
    Ok(Subproblem::by_columns(set, columns.clone()))
}

impl Method<LinearObjective<'_>> for WorkingSet {
    /// A round starts afresh from the point, so that a checkpoint need hold no Hessian.
    fn round(
        &mut self,
        problem: &mut LinearObjective<'_>,
        stream: &mut Stream,
        max_epochs: usize,
    ) -> Result<RoundEnd> {
        self.subproblem = None;
        let point = stream.read(&[self.x.all()])?;
        let gradient = widen(&problem.fetch_gradient_at(stream, &self.x)?);
        self.weights = widen(&point.wait()?);
        self.solve_sets(problem, stream, gradient, 1.0, max_epochs)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn state(&self, _: &LinearObjective<'_>) -> State {
        state(&[("x", &self.x)], &[])
    }

    fn save_or_restore(
        &mut self,
        _: &mut LinearObjective<'_>,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        // A resumed run may have another tolerance.
        let mut saved = (self.goal, self.tolerance);
        checkpointer.value("goal", &mut saved)?;
        checkpointer.require("goal", saved.0 >= 0.0)?;
        self.goal = if saved.1 == self.tolerance { saved.0 } else { self.goal };
        Ok(())
    }

    fn min_passes(&self) -> usize {
        2
    }

    fn patience(&self) -> usize {
        6
    }

    fn dual_variables(&self, problem: &LinearObjective<'_>) -> Option<Buffer> {
        problem.loss_derivatives().cloned()
    }
}
