//! SVRG (Johnson and Zhang 2013; proximal: Xiao and Zhang 2014; nonconvex: Reddi et al. 2016).

use rand::RngExt;

use crate::data::{Draw, generator};
use crate::device::{Buffer, Stream};
use crate::models::{State, Stochastic, state};
use crate::scheduler::{Ending, Method};
use crate::solvers::acceleration::Tethered;
use crate::solvers::stochastic::{Descend, Slopes, Tether, Vectors};
use crate::storage::Keeper;
use crate::{Error, Result};

/// Where SVRG's next stage starts, and takes its full gradient.
///
/// It parses from, and prints as, its name in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Snapshot {
    /// The stage's last iterate. This is the fastest in practice.
    #[default]
    Last,
    /// The mean of its iterates.
    Mean,
    /// One of its iterates, drawn at random.
    Random,
}

impl std::fmt::Display for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl std::str::FromStr for Snapshot {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        crate::bounds::one_of("snapshot", name, &[Self::Last, Self::Mean, Self::Random])
    }
}

pub(crate) struct Svrg {
    x: Buffer,
    sum: Buffer,
    gradient: Buffer,
    mean: Option<Buffer>,
    /// Where a stage ends at a random iterate: the seed of that draw.
    random: Option<u64>,
    eta: f64,
    /// Whether an epoch of SGD is yet to come first.
    warming: bool,
}

impl Svrg {
    pub fn new(
        problem: &impl Stochastic,
        x: Buffer,
        eta: f64,
        snapshot: Snapshot,
        warming: bool,
        seed: u64,
    ) -> Result<Self> {
        let [sum, gradient] = problem.space().vectors()?;
        let mean = (snapshot == Snapshot::Mean)
            .then(|| problem.space().device.alloc(x.len()))
            .transpose()?;
        let random = (snapshot == Snapshot::Random).then_some(seed);
        Ok(Self { x, sum, gradient, mean, random, eta, warming })
    }
}

impl<P: Stochastic> Tethered<P> for Svrg {
    fn round_with(
        &mut self,
        problem: &mut P,
        stream: &mut Stream,
        tether: Option<Tether<'_>>,
    ) -> Result<Ending> {
        let Self { x, gradient, mean, .. } = &*self;
        let vectors = Vectors { tether, ..Vectors::new(x, &self.sum) };
        tether.iter().try_for_each(|tether| stream.copy(tether.centre, x))?;
        if self.warming {
            let (count, step) = (problem.draw(stream)?, Descend::new(self.eta / 2.0));
            Descend::run(problem, stream, (count, Slopes::Plain), vectors, |_| step)?;
            self.warming = false;
            return Ok(Ending::Whole);
        }
        problem.snapshot(stream, x, gradient)?;
        let steps = problem.draw(stream)?;
        let random = self.random.map(|seed| generator(seed, Draw::Stage(problem.spent().epochs)));
        let count = random.map_or(steps, |mut random| random.random_range(1..=steps));
        let step_at =
            |index| Descend { share: (index as f32 + 1.0).recip(), ..Descend::new(self.eta) };
        let vectors = Vectors { gradient: Some(gradient), mean: mean.as_ref(), ..vectors };
        Descend::run(problem, stream, (count, Slopes::Relative), vectors, step_at)?;
        mean.iter().try_for_each(|mean| stream.copy(mean, x)).map(|()| Ending::Whole)
    }
}

impl<P: Stochastic> Method<P> for Svrg {
    fn cost(&self) -> usize {
        if self.warming { 1 } else { P::STAGE }
    }

    fn round(&mut self, problem: &mut P, stream: &mut Stream, _: usize) -> Result<Ending> {
        self.round_with(problem, stream, None)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn needs_checks(&self, _: &P) -> bool {
        false
    }

    fn state(&self, _: &P) -> State {
        state(&[("x", &self.x)], &[("mean", self.mean.as_ref())])
    }

    fn keep(&mut self, problem: &mut P, keeper: &mut Keeper<'_>) -> Result<()> {
        problem.keep_step(keeper, &mut self.eta)?;
        keeper.value("warming", &mut self.warming)
    }

    fn cut(&mut self, _: &P) -> Result<()> {
        self.eta /= 2.0;
        Ok(())
    }
}
