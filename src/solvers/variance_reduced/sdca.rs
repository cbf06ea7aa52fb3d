//! SDCA (Shalev-Shwartz and Zhang 2013; mini-batch: Takáč et al. 2013) and its dual-free form
//! (Shalev-Shwartz 2016).
//!
//! The intercept has a ridge about its value at the epoch's start, which vanishes at the optimum.

use bytemuck::{Pod, Zeroable};

use super::RESUM_EVERY;
use crate::device::op::{Map, Op, Shrinkage, Visit};
use crate::device::{Buffer, MapFormula, Site, Source, Stream, Values};
use crate::models::linear::Sampled;
use crate::models::{Combine, Judged, State, Stochastic, state};
use crate::scheduler::{Ending, Method};
use crate::storage::Keeper;
use crate::{Loss, Result};

pub(crate) struct Sdca {
    x: Buffer,
    sum: Buffer,
    gradient: Buffer,
    centre: Buffer,
    /// See [`Visit`].
    stiff: f64,
    stiff_per_norm: f64,
    exact: bool,
}

impl Sdca {
    /// `share` shortens or lengthens every dual step.
    pub fn new(problem: &Sampled<'_>, x: Buffer, dual_free: bool, share: f64) -> Result<Self> {
        let (constants, l2) = (problem.constants, problem.linear.penalty.l2);
        let shared = constants.overlap() * constants.spectrum / (l2 * share);
        let own = (1.0 - constants.overlap()) / (l2 * constants.rows * share);
        let exact = !dual_free && problem.linear.design.loss != Loss::Softmax;
        let curvature = if exact { 1.0 } else { constants.curvature };
        let (stiff, per_norm) =
            if dual_free { (shared + own * constants.longest, 0.0) } else { (shared, own) };
        let [sum, gradient, centre] = problem.space().vectors()?;
        Ok(Self {
            x,
            sum,
            gradient,
            centre,
            stiff: curvature * stiff,
            stiff_per_norm: curvature * per_norm,
            exact,
        })
    }

    /// Adds `sum` to the mean gradient, and works out the point again.
    fn follow<'a>(&'a self, problem: &'a Sampled<'_>, sum: Option<&'a Buffer>) -> Map<'a> {
        let (space, eta) = (problem.space(), problem.linear.penalty.l2.recip() as f32);
        let vectors =
            [Some(&self.x), sum, Some(&self.gradient), Some(problem.rates()), Some(&self.centre)];
        let map = space.map(
            Primal { eta, commit: problem.constants.blocks().recip() as f32 },
            &vectors.map(|v| v.map(Buffer::all)),
        );
        Map { over: space.over, penalty: Shrinkage { l2: 0.0, ..space.shrinkage }, ..map }
    }
}

impl Method<Sampled<'_>> for Sdca {
    fn round(
        &mut self,
        problem: &mut Sampled<'_>,
        stream: &mut Stream,
        _: usize,
    ) -> Result<Ending> {
        let intercepts = problem.linear.design.intercepts();
        if !intercepts.is_empty() {
            let (centre, x) = (self.centre.span(intercepts.clone()), self.x.span(intercepts));
            problem.space().combine(stream, centre, Combine::new(0.0, 1.0), x)?;
        }
        if problem.spent().epochs.is_multiple_of(RESUM_EVERY) {
            problem.remembered_gradient(stream, &self.gradient)?;
        }
        stream.record(Op::Map(self.follow(problem, None)))?;
        let (count, stiff, stiff_per_norm) =
            (problem.draw(stream)?, self.stiff as f32, self.stiff_per_norm as f32);
        let visit = Visit { stiff, stiff_per_norm, exact: self.exact, ..problem.visit(true, true) };
        let map = self.follow(problem, Some(&self.sum));
        problem.steps(stream, count, (visit, map), |_| map.kernel)?;
        problem.spent().steps += count as u64;
        Ok(Ending::Whole)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn dual(&self, problem: &Sampled<'_>) -> Option<Buffer> {
        Some(problem.memory().clone())
    }

    fn state(&self, problem: &Sampled<'_>) -> State {
        state(&[("x", &self.x), ("gradient", &self.gradient), ("memory", problem.memory())], &[])
    }

    fn keep(&mut self, _: &mut Sampled<'_>, keeper: &mut Keeper<'_>) -> Result<()> {
        keeper.value("stiff", &mut self.stiff)?;
        keeper.value("stiff_per_norm", &mut self.stiff_per_norm)
    }

    fn cut(&mut self, _: &Sampled<'_>) -> Result<()> {
        (self.stiff, self.stiff_per_norm) = (2.0 * self.stiff, 2.0 * self.stiff_per_norm);
        Ok(())
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Primal {
    eta: f32,
    commit: f32,
}

impl MapFormula for Primal {
    const SOURCE: Source = wgsl!("steps/primal");
    const WRITTEN: u32 = 0b101;

    #[inline(always)]
    fn apply(&self, v: &mut Values, site: &mut Site<'_>) -> [f32; 4] {
        v[2] += self.commit * v[1];
        v[0] = site.prox(v[4], v[2], self.eta * v[3], 0).0;
        [0.0; 4]
    }
}
