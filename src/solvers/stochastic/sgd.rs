//! Proximal SGD, with a schedule and averaging.

use super::Descend;
use crate::device::{Buffer, Stream};
use crate::models::Stochastic;
use crate::scheduler::Method;
use crate::{Average, Result, Schedule};

pub(crate) struct ProximalSgd {
    x: Buffer,
    sum: Buffer,
    mean: Option<(Average, Buffer)>,
    eta: f64,
    schedule: Schedule,
}

impl ProximalSgd {
    pub fn new(
        problem: &impl Stochastic,
        stream: &mut Stream,
        x: Buffer,
        (eta, schedule): (f64, Schedule),
        average: Option<Average>,
    ) -> Result<Self> {
        let [sum, mean] = problem.space().vectors()?;
        stream.copy(&x, &mean)?;
        Ok(Self { x, sum, mean: average.map(|average| (average, mean)), eta, schedule })
    }
}

impl<P: Stochastic> Method<P> for ProximalSgd {
    fn round(&mut self, problem: &mut P, stream: &mut Stream, _: usize) -> Result<()> {
        for index in 0..problem.draw(stream)? {
            let t = problem.spent().steps + 1;
            let (share, mean) =
                self.mean.as_ref().map(|(average, mean)| (average.share(t) as f32, mean)).unzip();
            problem.batch(stream, index, &self.x, false, &self.sum)?;
            let step = Descend {
                share: share.unwrap_or(0.0),
                ..Descend::new(self.eta * self.schedule.factor(t))
            };
            step.record(problem, stream, [&self.x, &self.sum], [None, mean])?;
        }
        Ok(())
    }

    fn point(&self) -> &Buffer {
        self.mean.as_ref().map_or(&self.x, |(_, mean)| mean)
    }

    fn state(&self, _: &P) -> Vec<Buffer> {
        [&self.x].into_iter().chain(self.mean.iter().map(|(_, mean)| mean)).cloned().collect()
    }

    fn cut(&mut self, _: &P) -> Result<()> {
        self.eta /= 2.0;
        Ok(())
    }
}
