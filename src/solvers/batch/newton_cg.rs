//! Truncated Newton (Dembo and Steihaug 1983).

use super::conjugate::ConjugateGradients;
use super::search::search;
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::models::linear::Linear;
use crate::models::{Judged, Smooth, State, state};
use crate::scheduler::{Ending, Method};
use crate::storage::Keeper;

const TRIALS: u32 = 20;

pub(crate) struct NewtonCg {
    x: Buffer,
    gradient: Buffer,
    step: Buffer,
    solver: ConjugateGradients,
}

impl NewtonCg {
    pub fn new(problem: &mut Linear<'_>, stream: &mut Stream, x: Buffer) -> Result<Self> {
        problem.place(stream, &x)?;
        let [gradient, step] = problem.space().vectors()?;
        Ok(Self { x, gradient, step, solver: ConjugateGradients::new(problem.space())? })
    }

    /// Stops every solve at one relative residual.
    pub fn truncated(self, residual: f32, most: usize) -> Self {
        Self { solver: self.solver.truncated(residual, most), ..self }
    }
}

impl Method<Linear<'_>> for NewtonCg {
    fn cost(&self) -> usize {
        2
    }

    fn round(
        &mut self,
        problem: &mut Linear<'_>,
        stream: &mut Stream,
        cap: usize,
    ) -> Result<Ending> {
        problem.gradient(stream, &self.x, true, &self.gradient)?;
        let (most, vectors) = (cap - problem.spent().epochs - 1, [&self.gradient, &self.step]);
        let ending = self.solver.solve(problem, stream, vectors, most, Linear::bend)?;
        let terrain = problem.terrain();
        search(problem, stream, terrain, [&self.x, &self.gradient, &self.step], TRIALS)
            .map(|()| ending)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn state(&self, _: &Linear<'_>) -> State {
        state(&[("x", &self.x)], &[])
    }

    fn keep(&mut self, _: &mut Linear<'_>, _: &mut Keeper<'_>) -> Result<()> {
        Ok(())
    }

    fn dual(&self, problem: &Linear<'_>) -> Option<Buffer> {
        problem.slopes().cloned()
    }
}
