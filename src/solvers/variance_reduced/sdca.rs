//! SDCA (Shalev-Shwartz and Zhang 2013; mini-batch: Takáč et al. 2013), its dual-free form
//! (Shalev-Shwartz 2016) and proximal MISO (Mairal 2015; Lin et al. 2015).
//!
//! The intercept has a ridge about its value at the epoch's start, which vanishes at the optimum.

use bytemuck::{Pod, Zeroable};

use super::RESUM_EVERY;
use crate::Result;
use crate::device::op::{Map, Op, Shrinkage, Visit};
use crate::device::{Buffer, MapFormula, Site, Source, Stream, Values};
use crate::models::linear::Sampled;
use crate::models::{Combine, Judged, State, Stochastic, state};
use crate::scheduler::{Ending, Method};
use crate::solvers::acceleration::Tethered;
use crate::solvers::stochastic::Tether;
use crate::storage::Keeper;

/// How far a remembered slope goes towards the row's present one.
#[derive(Clone, Copy)]
pub(crate) enum Ascent {
    /// As far as is best for that row.
    Exact,
    /// As far as is safe for the longest row.
    DualFree,
    /// The whole way where the ridge outweighs the rows, and else about half as far as is safe.
    Miso,
}

pub(crate) struct Sdca {
    x: Buffer,
    sum: Buffer,
    gradient: Buffer,
    centre: Buffer,
    ascent: Ascent,
    /// Shortens or lengthens every dual step.
    share: f64,
}

impl Sdca {
    pub fn new(problem: &Sampled<'_>, x: Buffer, ascent: Ascent, share: f64) -> Result<Self> {
        let [sum, gradient, centre] = problem.space().vectors()?;
        Ok(Self { x, sum, gradient, centre, ascent, share })
    }

    fn visit<'a>(&self, problem: &'a Sampled<'_>, ridge: f64) -> Visit<'a> {
        let (constants, plain) = (problem.constants, problem.visit(true, true));
        let shared = constants.overlap() * constants.spectrum / (ridge * self.share);
        let own = (1.0 - constants.overlap()) / (ridge * constants.rows * self.share);
        let most = constants.curvature * (shared + own * constants.longest);
        match self.ascent {
            Ascent::Exact => problem.implicit(plain, shared, own),
            Ascent::DualFree => Visit { stiff: most as f32, ..plain },
            Ascent::Miso => Visit { stiff: (2.0 * most - 1.0).max(0.0) as f32, ..plain },
        }
    }

    /// Adds `sum` to the mean gradient, and works out the point again.
    fn follow<'a>(
        &'a self,
        problem: &'a Sampled<'_>,
        ridge: f64,
        sum: Option<&'a Buffer>,
    ) -> Map<'a> {
        let (space, eta) = (problem.space(), ridge.recip() as f32);
        let vectors =
            [Some(&self.x), sum, Some(&self.gradient), Some(problem.rates()), Some(&self.centre)];
        let map = space.map(
            Primal { eta, commit: problem.constants.blocks().recip() as f32 },
            &vectors.map(|v| v.map(Buffer::all)),
        );
        Map { over: space.over, penalty: Shrinkage { l2: 0.0, ..space.shrinkage }, ..map }
    }
}

impl Tethered<Sampled<'_>> for Sdca {
    /// The problem's ridge and a tether make one ridge, about a point between their centres.
    fn round_with(
        &mut self,
        problem: &mut Sampled<'_>,
        stream: &mut Stream,
        tether: Option<Tether<'_>>,
    ) -> Result<Ending> {
        let (centre, strength) = tether.map_or((&self.x, 0.0), |to| (to.centre, to.strength));
        let (ridge, intercepts) =
            (problem.linear.penalty.l2 + strength, problem.linear.design.intercepts());
        let weights = if tether.is_some() { 0..intercepts.start } else { 0..0 };
        for (part, share) in [(weights, strength / ridge), (intercepts, 1.0)] {
            if !part.is_empty() {
                let (to, from) = (self.centre.span(part.clone()), centre.span(part));
                problem.space().combine(stream, to, Combine::new(0.0, share as f32), from)?;
            }
        }
        if problem.spent().epochs.is_multiple_of(RESUM_EVERY) {
            problem.remembered_gradient(stream, &self.gradient)?;
        }
        stream.record(Op::Map(self.follow(problem, ridge, None)))?;
        let count = problem.draw(stream)?;
        let (visit, map) =
            (self.visit(problem, ridge), self.follow(problem, ridge, Some(&self.sum)));
        problem.steps(stream, count, (visit, map), |_| map.kernel)?;
        problem.spent().steps += count as u64;
        Ok(Ending::Whole)
    }
}

impl Method<Sampled<'_>> for Sdca {
    fn round(
        &mut self,
        problem: &mut Sampled<'_>,
        stream: &mut Stream,
        _: usize,
    ) -> Result<Ending> {
        self.round_with(problem, stream, None)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn dual(&self, problem: &Sampled<'_>) -> Option<Buffer> {
        Some(problem.memory().clone())
    }

    fn needs_checks(&self, _: &Sampled<'_>) -> bool {
        false
    }

    fn state(&self, problem: &Sampled<'_>) -> State {
        state(&[("x", &self.x), ("gradient", &self.gradient), ("memory", problem.memory())], &[])
    }

    fn keep(&mut self, _: &mut Sampled<'_>, keeper: &mut Keeper<'_>) -> Result<()> {
        keeper.value("share", &mut self.share)
    }

    fn cut(&mut self, _: &Sampled<'_>) -> Result<()> {
        self.share /= 2.0;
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
