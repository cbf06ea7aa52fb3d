//! Truncated Newton (Dembo and Steihaug 1983): conjugate gradients on Hessian · step = −gradient, and then a line search.

use super::conjugate_gradients::ConjugateGradients;
use super::line_search::line_search;
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::LinearObjective;
use crate::objective::{Certifiable, Smooth};
use crate::solvers::spec::{Manual, OnLinear, Penalties, SolverSpec};
use crate::storage::Checkpointer;
use crate::vector::{State, state};

pub(crate) static NEWTON_CG: SolverSpec = SolverSpec {
    name: "newton-cg",
    manual: Manual {
        source: "Dembo and Steihaug 1983",
        memory: "",
        rate: "superlinear in its steps",
    },
    penalties: Penalties::Ridge,
    takes_log_link: true,
    streams: true,
    linear: OnLinear::FullGradient(|_, problem, stream, x| {
        Ok(Box::new(NewtonCg::new(problem, stream, x)?))
    }),
    ..SolverSpec::DEFAULT
};

const MAX_TRIALS: u32 = 20;

pub(crate) struct NewtonCg {
    x: Buffer,
    gradient: Buffer,
    step: Buffer,
    cg: ConjugateGradients,
}

impl NewtonCg {
    pub fn new(problem: &mut LinearObjective<'_>, stream: &mut Stream, x: Buffer) -> Result<Self> {
        problem.set_point(stream, &x)?;
        let [gradient, step] = problem.space().vectors()?;
        Ok(Self { x, gradient, step, cg: ConjugateGradients::new(problem.space())? })
    }

    /// Stops every solve at one relative residual.
    pub fn truncated(self, relative_residual: f32, max_iterations: usize) -> Self {
        Self { cg: self.cg.truncated(relative_residual, max_iterations), ..self }
    }
}

impl Method<LinearObjective<'_>> for NewtonCg {
    fn min_passes(&self) -> usize {
        2
    }

    fn round(
        &mut self,
        problem: &mut LinearObjective<'_>,
        stream: &mut Stream,
        max_epochs: usize,
    ) -> Result<RoundEnd> {
        problem.gradient(stream, &self.x, true, &self.gradient)?;
        let max_products = max_epochs - problem.work_done().epochs - 1;
        let Self { x, gradient, step, cg } = &*self;
        let round_end = cg.solve(
            problem,
            stream,
            gradient,
            step,
            max_products,
            LinearObjective::hessian_product,
        )?;
        let search_bounds = problem.search_bounds();
        line_search(problem, stream, search_bounds, x, gradient, step, MAX_TRIALS)
            .map(|()| round_end)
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
        _: &mut Checkpointer<'_>,
    ) -> Result<()> {
        Ok(())
    }

    fn dual_variables(&self, problem: &LinearObjective<'_>) -> Option<Buffer> {
        problem.loss_derivatives().cloned()
    }
}
