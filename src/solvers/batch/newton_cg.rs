//! Truncated Newton (Dembo and Steihaug 1983), by diagonally preconditioned conjugate gradients.

use bytemuck::{Pod, Zeroable};

use super::search::search;
use crate::Result;
use crate::device::op::Op;
use crate::device::op::board::{DONE, GAIN, OWN, TURN};
use crate::device::{Buffer, SettleFormula, Source, Stream};
use crate::models::linear::Linear;
use crate::models::{Combine, Judged, Smooth, State, state};
use crate::scheduler::{Ending, Method};
use crate::storage::Keeper;

const MAX_ITERATIONS: usize = 250;
const TRIALS: u32 = 20;
/// A queued device is asked whether to stop only after this many iterations.
const ASK_EVERY: usize = 4;

const RESIDUAL: usize = OWN;
const TARGET: usize = OWN + 1;
const FIRST_GRADIENT: usize = OWN + 2;

pub(crate) struct NewtonCg {
    x: Buffer,
    gradient: Buffer,
    step: Buffer,
    /// The residual, the direction, and room for a product.
    room: [Buffer; 3],
    /// The share of the squared gradient at which a solve stops, unless it is 0, and its most iterations.
    share: f32,
    most: usize,
}

impl NewtonCg {
    pub fn new(problem: &mut Linear<'_>, stream: &mut Stream, x: Buffer) -> Result<Self> {
        problem.place(stream, &x)?;
        let [gradient, step] = problem.space().vectors()?;
        Ok(Self {
            x,
            gradient,
            step,
            room: problem.space().vectors()?,
            share: 0.0,
            most: MAX_ITERATIONS,
        })
    }

    /// Stops every solve at one relative residual.
    pub fn truncated(self, residual: f32, most: usize) -> Self {
        Self { share: residual * residual, most, ..self }
    }

    /// Solves Hessian · step = −gradient, more exactly as the gradient shrinks.
    fn solve(&self, problem: &mut Linear<'_>, stream: &mut Stream, most: usize) -> Result<Ending> {
        let ([residual, direction, product], space) = (&self.room, problem.space());
        let ask_every = if space.device.limits().queued { ASK_EVERY } else { 1 };
        stream.record(Op::Clear(self.step.all()))?;
        space.combine(stream, residual.all(), Combine::new(0.0, -1.0), self.gradient.all())?;
        for done in 0..most {
            let space = problem.space();
            space.multiply(stream, product.all(), residual.all(), problem.rates().all())?;
            space.dot(stream, residual.all(), product.all())?;
            space.settle(
                stream,
                Conjugate { phase: if done == 0 { 0 } else { 2 }, share: self.share },
            )?;
            if done > 0 && done.is_multiple_of(ask_every) && space.get(stream, DONE)? != 0.0 {
                return Ok(Ending::Whole);
            }
            space.combine(
                stream,
                direction.all(),
                Combine::new(f32::from(done > 0), 1.0).keeping(TURN),
                product.all(),
            )?;
            problem.bend(stream, direction, product)?;
            let space = problem.space();
            space.dot(stream, direction.all(), product.all())?;
            space.settle(stream, Conjugate { phase: 1, share: self.share })?;
            space.combine(
                stream,
                self.step.all(),
                Combine::new(1.0, 1.0).adding(GAIN),
                direction.all(),
            )?;
            space.combine(
                stream,
                residual.all(),
                Combine::new(1.0, -1.0).adding(GAIN),
                product.all(),
            )?;
        }
        Ok(if most < self.most { Ending::Hurried } else { Ending::Whole })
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
        let most = (cap - problem.spent().epochs - 1).min(self.most);
        let ending = self.solve(problem, stream, most)?;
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

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Conjugate {
    phase: u32,
    share: f32,
}

impl SettleFormula for Conjugate {
    const SOURCE: Source = wgsl!("steps/conjugate");

    fn settle(&self, [value, ..]: [f32; 4], _: [f32; 4], s: &mut [f32]) {
        match self.phase {
            0 => {
                s[FIRST_GRADIENT] = s[FIRST_GRADIENT].max(value).max(1e-37);
                let shrinking = (value / s[FIRST_GRADIENT]).sqrt().min(0.25);
                s[TARGET] = value * if self.share > 0.0 { self.share } else { shrinking };
            }
            1 => {
                // A direction with no curvature is taken as it is, and left to the line search.
                s[GAIN] = if value > 1e-10 * s[RESIDUAL] { s[RESIDUAL] / value } else { 1.0 };
                return;
            }
            _ => s[TURN] = value / s[RESIDUAL].max(1e-37),
        }
        (s[RESIDUAL], s[DONE]) = (value, f32::from(!(value.is_finite() && value > s[TARGET])));
    }
}
