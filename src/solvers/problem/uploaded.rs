//! A convex problem whose data is on a device.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Problem, Solution, Solver};
use crate::linear::{DesignMatrix, ProblemData};
use crate::{Error, Model, Report, Result, Round, Structure};

/// A [`Problem`] whose data is on a device. Clones share that data, and may differ in their penalty
/// and their start.
///
/// ```
/// # use gradwell::{Dataset, Device, Loss, Problem, Solver, ndarray::array};
/// # let data = Dataset::values(array![[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]], array![3.0, 1.0, 4.0])?;
/// let uploaded = Problem::new(&data, Loss::Square).upload(&Device::auto()?)?;
/// let lasso_path = uploaded.path(Solver::auto(), [1.0, 0.1, 0.01].map(|l1| (0.0, l1)))?;
/// assert!(lasso_path.iter().all(|solution| solution.converged()));
/// # Ok::<(), gradwell::Error>(())
/// ```
#[derive(Clone)]
pub struct Uploaded {
    pub(super) problem: Problem,
    pub(super) prepared: ProblemData,
    pub(super) design: Arc<DesignMatrix>,
}

impl Uploaded {
    /// See [`Problem::l2`].
    #[must_use]
    pub fn l2(self, l2: f64) -> Self {
        Self { problem: self.problem.l2(l2), ..self }
    }

    /// See [`Problem::l1`].
    #[must_use]
    pub fn l1(self, l1: f64) -> Self {
        Self { problem: self.problem.l1(l1), ..self }
    }

    /// See [`Problem::structure`].
    #[must_use]
    pub fn structure(self, structure: impl Into<Structure>) -> Self {
        Self { problem: self.problem.structure(structure), ..self }
    }

    /// See [`Problem::start_from`].
    #[must_use]
    pub fn start_from(self, model: &Model) -> Self {
        Self { problem: self.problem.start_from(model), ..self }
    }

    /// [`Problem::check`], which also refuses a solver that cannot stream data that must be.
    pub fn check(&self, solver: &Solver) -> Result<()> {
        let choice = self.problem.resolve(&self.prepared, solver)?;
        match self.design.is_streamed {
            true => self.problem.check_streams(&self.prepared, &choice.solver),
            false => Ok(()),
        }
    }

    /// See [`Problem::solve`].
    pub fn solve(&self, solver: impl Into<Solver>) -> Result<Solution> {
        self.solve_with(solver, |_| ControlFlow::Continue(()))
    }

    /// See [`Problem::solve_with`].
    pub fn solve_with(
        &self,
        solver: impl Into<Solver>,
        mut observer: impl FnMut(&Round) -> ControlFlow<()>,
    ) -> Result<Solution> {
        let device = &self.design.device;
        let solver = solver.into();
        if solver.checkpoints.revision(self.design.ranks())? != self.prepared.data.revision {
            // The run that is resumed had its data prepared in another way.
            return self.problem.solve_with(device, solver, observer);
        }
        let started = Report::start(device, self.design.ranks());
        let (choice, checkpoints) =
            self.problem.plan(device, &self.prepared, &solver, self.design.is_streamed)?;
        self.check(&choice.solver)?;
        self.problem.run(&self.design, &self.prepared, &choice, checkpoints, started, &mut observer)
    }

    /// Solves at each pair of an L2 and an L1 penalty in turn, starting each from the solution before.
    /// Strongest first is fastest. [`Problem::path`] chooses the penalties, is faster still, and cross-validates.
    pub fn path(
        &self,
        solver: impl Into<Solver>,
        penalties: impl IntoIterator<Item = (f64, f64)>,
    ) -> Result<Vec<Solution>> {
        let solver = solver.into();
        if solver.checkpoints.any_is_set() {
            return Err(Error::setting("checkpoint", "it holds one run, and a path has several"));
        }
        let problems: Vec<_> =
            penalties.into_iter().map(|(l2, l1)| self.clone().l2(l2).l1(l1)).collect();
        problems
            .iter()
            .try_for_each(|uploaded| uploaded.problem.resolve(&self.prepared, &solver).map(drop))?;
        let mut solutions = Vec::<Solution>::new();
        for mut uploaded in problems {
            if let Some(previous) = solutions.last() {
                uploaded = uploaded.start_from(previous.model());
            }
            solutions.push(uploaded.solve(solver.clone())?);
        }
        Ok(solutions)
    }
}

impl std::fmt::Debug for Uploaded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Uploaded").field(&self.problem).field(&self.design.device).finish()
    }
}
