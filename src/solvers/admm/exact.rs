//! Batch ADMM. One truncated Newton step, from the last weights, stands for their exact minimiser.

use super::coupling;
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::models::linear::Linear;
use crate::models::{Judged, Smooth, State};
use crate::scheduler::{Ending, Method};
use crate::solvers::batch::NewtonCg;
use crate::storage::Keeper;

/// The iterations between checks.
const CHECK_EVERY: usize = 3;

pub(crate) struct Exact(NewtonCg);

impl Exact {
    pub fn new(problem: &mut Linear<'_>, stream: &mut Stream, x: Buffer) -> Result<Self> {
        problem.augment(false)?;
        Ok(Self(NewtonCg::new(problem, stream, x)?.truncated(0.1, 50)))
    }
}

impl<'a> Method<Linear<'a>> for Exact {
    fn cost(&self) -> usize {
        self.0.cost()
    }

    fn round(
        &mut self,
        problem: &mut Linear<'a>,
        stream: &mut Stream,
        cap: usize,
    ) -> Result<Ending> {
        problem.stiffen_rates(stream)?;
        problem.place(stream, self.point())?;
        let mut ending = Ending::Whole;
        for _ in 0..CHECK_EVERY {
            if problem.spent().epochs + self.cost() > cap {
                return Ok(Ending::Hurried);
            }
            ending = self.0.round(problem, stream, cap)?;
            coupling(problem).follow(stream, self.point(), 0.0)?;
        }
        Ok(ending)
    }

    fn point(&self) -> &Buffer {
        self.0.point()
    }

    fn state(&self, problem: &Linear<'a>) -> State {
        self.0.state(problem)
    }

    fn keep(&mut self, problem: &mut Linear<'a>, keeper: &mut Keeper<'_>) -> Result<()> {
        self.0.keep(problem, keeper)
    }

    fn dual(&self, problem: &Linear<'a>) -> Option<Buffer> {
        self.0.dual(problem)
    }
}
