//! Any [`Objective`] as a function of one vector, so that the convex solvers can run on it.

use std::sync::Arc;

use rand::RngExt;

use super::linear::InverseRoot;
use super::space::widen;
use super::{
    Audit, Check, Combine, Coupling, Judged, Objective, Penalty, Smooth, Space, Spent, Split,
    Stochastic, Tally, Terms, Terrain,
};
use crate::Result;
use crate::data::{Batch, Draw, Order, Shards, generator};
use crate::device::op::{HostGradient, Map, Op, Operands, Shrinkage, board};
use crate::device::{Buffer, Device, Span, Stream, padded};

/// A loss may seem to rise by this share through rounding alone.
const LOSS_NOISE: f64 = 1e-6;

/// The passes that an estimate of the curvature takes, after the first.
const PROBES: usize = 4;

/// A point's mean loss and its gradient.
struct Evaluated {
    loss: f64,
    gradient: Buffer,
}

/// Moves values between vectors and an objective's own parameters.
struct Bridge<'a> {
    objective: &'a mut dyn Objective,
    space: Space,
    /// For a gradient that is made on the host.
    staging: Buffer,
}

pub(crate) struct Flat<'a> {
    bridge: Bridge<'a>,
    penalty: &'a Penalty,
    coupling: Option<Coupling>,
    spent: Spent,
    order: Order,
    tally: Tally,
    rows: usize,
    seed: u64,
    ones: Buffer,
    /// A trial's point, or the snapshot.
    other: Buffer,
    current: Evaluated,
    /// The latest trial or check, and whether the next gradient will be asked for there.
    latest: Evaluated,
    latest_is_next: bool,
    /// The gradient's size at the first check.
    first_size: Option<f64>,
}

impl<'a> Flat<'a> {
    /// Also gives the objective's present values.
    pub fn new(
        device: &Device,
        stream: &mut Stream,
        objective: &'a mut dyn Objective,
        (penalty, terms): (&'a Penalty, Option<&Arc<Terms>>),
        (shards, batch, seed): (&Shards, usize, u64),
    ) -> Result<(Self, Buffer)> {
        let len = padded(Self::parameters(objective).max(1));
        let (space, coupling) = match terms {
            Some(terms) => Coupling::new(device, stream, (terms, penalty.l2), len, &vec![1.0; len])
                .map(|(space, coupling)| (space, Some(coupling)))?,
            None => (Space::new(device, stream, len, penalty, (len, 1))?, None),
        };
        let [start, staging, other, current, latest] = space.vectors()?;
        let mut bridge = Bridge { objective, space, staging };
        bridge.each(&start, |space, operands, part, _| match operands {
            Operands::Device { values, .. } => {
                space.combine(stream, part, Combine::new(0.0, 1.0), values)
            }
            Operands::Host { values, .. } => stream.write(part, values),
        })?;
        let mut order = Order::new(device, shards, batch)?;
        order.arrange(stream, None)?;
        let [current, latest] = [current, latest].map(|gradient| Evaluated { loss: 0.0, gradient });
        let flat = Self {
            bridge,
            penalty,
            coupling,
            spent: Spent::default(),
            order,
            tally: Tally::new(device, shards.rows(), batch)?,
            rows: shards.rows(),
            seed,
            ones: device.upload(stream, &vec![1.0_f32; len])?,
            other,
            current,
            latest,
            latest_is_next: false,
            first_size: None,
        };
        Ok((flat, start))
    }

    pub fn parameters(objective: &mut dyn Objective) -> usize {
        objective.operands().iter().map(Operands::len).sum()
    }

    /// About the loss's greatest curvature at `x`, by power iteration on differences of gradients.
    pub fn curvature(&mut self, stream: &mut Stream, x: &Buffer) -> Result<f64> {
        let (start, probe) = (stream.fetch(x.all())?, self.other.clone());
        let mut gradient_at = |point: &[f32]| {
            stream.write(probe.all(), point)?;
            self.evaluate(stream, &probe)?;
            stream.fetch(self.latest.gradient.all())
        };
        let norm =
            |values: &[f32]| values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        let (base, length, mut random) =
            (gradient_at(&start)?, 1e-2 * norm(&start).max(1.0), generator(0, Draw::Weights));
        let mut change: Vec<_> = start.iter().map(|_| random.random::<f32>() - 0.5).collect();
        for _ in 0..PROBES {
            let scale = (length / norm(&change).max(1e-30)) as f32;
            let point: Vec<_> = start.iter().zip(&change).map(|(x, by)| x + scale * by).collect();
            change =
                gradient_at(&point)?.into_iter().zip(&base).map(|(g, base)| g - base).collect();
        }
        Ok(Some(norm(&change) / length).filter(|curvature| curvature.is_normal()).unwrap_or(1.0))
    }

    /// The distance is the length of a proximal gradient step, against that at the start.
    fn judge(&mut self, stream: &mut Stream, x: &Buffer, given: Option<&Split>) -> Result<Check> {
        self.evaluate(stream, x)?;
        self.latest_is_next = given.is_none();
        let spans = [x.all(), self.latest.gradient.all()];
        let (mut point, split) =
            Coupling::read_beside(self.coupling.as_ref(), stream, &spans, given)?;
        let (gradient, w) = (widen(&point.split_off(x.len())), widen(&point));
        let audit =
            self.coupling.as_ref().zip(split.as_ref()).map(|(c, split)| Audit::new(c, &w, split));
        let pulled = audit.as_ref().map_or(gradient.clone(), |audit| audit.pulled(&gradient));
        let next = self.penalty.minimizer(w.iter().zip(&pulled).map(|(w, g)| w - g), |_| 1.0, 1);
        let apart = |a: &[f64], b: &[f64]| {
            a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
        };
        let size = apart(&next, &w);
        let scale = self.first_size.get_or_insert(size).max(apart(&pulled, &gradient));
        let value =
            self.latest.loss + self.penalty.value(&w, 1) + audit.as_ref().map_or(0.0, Audit::value);
        let slack = audit.as_ref().map_or(0.0, |audit| Check::relative(audit.slack(), value.abs()));
        let distance = size / scale.max(f64::MIN_POSITIVE);
        let objective =
            if distance.is_finite() { self.bridge.objective.loss_unit() * value } else { f64::NAN };
        Ok(Check {
            point,
            objective,
            distance: distance.max(slack).max(audit.as_ref().map_or(0.0, Audit::violation)),
            certified: false,
            slack,
            binding: audit.as_ref().is_some_and(Audit::is_binding),
            residuals: audit.map(|audit| audit.residuals(&w, gradient, self.penalty.l2)),
            split,
            slopes: Vec::new(),
        })
    }

    /// Leaves `point` in the objective's parameters.
    pub fn finish(mut self, stream: &mut Stream, point: &[f32]) -> Result<()> {
        stream.write(self.other.all(), point)?;
        self.bridge.load(stream, &self.other)?;
        stream.finish()
    }

    /// Takes a pass over all rows at `x`, into `latest`.
    fn evaluate(&mut self, stream: &mut Stream, x: &Buffer) -> Result<()> {
        self.bridge.load(stream, x)?;
        self.tally.clear(stream)?;
        for (index, batch) in self.order.batches().enumerate() {
            let how = (f32::from(index > 0), batch.len() as f64 / self.rows as f64);
            self.bridge.gradient(
                stream,
                (batch, self.tally.slots(index, batch.len())),
                how,
                &self.latest.gradient,
            )?;
        }
        self.latest.loss = Tally::mean(&stream.fetch(self.tally.all())?, self.rows);
        Ok(())
    }

    /// Makes `current` that of `x`.
    fn arrive(&mut self, stream: &mut Stream, x: &Buffer) -> Result<()> {
        if !std::mem::take(&mut self.latest_is_next) {
            self.evaluate(stream, x)?;
        }
        std::mem::swap(&mut self.current, &mut self.latest);
        Ok(())
    }
}

impl Bridge<'_> {
    /// Calls `work` on each parameter that has values, with its part of `vector` and of the staging.
    fn each(
        &mut self,
        vector: &Buffer,
        mut work: impl FnMut(&Space, Operands<'_>, Span<'_>, Span<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut end = 0;
        self.objective.operands().into_iter().filter(|operands| operands.len() > 0).try_for_each(
            |operands| {
                let range = end..end + operands.len();
                end = range.end;
                work(&self.space, operands, vector.span(range.clone()), self.staging.span(range))
            },
        )
    }

    fn load(&mut self, stream: &mut Stream, x: &Buffer) -> Result<()> {
        self.each(x, |space, operands, part, _| match operands {
            Operands::Device { values, .. } => {
                space.combine(stream, values, Combine::new(0.0, 1.0), part)
            }
            Operands::Host { values, .. } => {
                stream.fetch(part).map(|part| values.copy_from_slice(&part))
            }
        })
    }

    /// `to = keep·to + add·gradient`, for a batch's gradient at the loaded point.
    fn gradient(
        &mut self,
        stream: &mut Stream,
        (batch, losses): (Batch<'_>, Span<'_>),
        (keep, add): (f32, f64),
        to: &Buffer,
    ) -> Result<()> {
        self.objective.gradient(stream, batch, losses)?;
        let how = Combine::new(keep, (add / self.objective.gain()) as f32);
        self.each(to, |space, operands, part, staging| {
            let gradient = match operands {
                Operands::Device { gradient, .. } => gradient,
                Operands::Host { gradient: HostGradient::Shared(values), .. } => {
                    stream.write(staging, values).map(|()| staging)?
                }
                Operands::Host { gradient: HostGradient::Exclusive(values), .. } => {
                    stream.write(staging, values).map(|()| staging)?
                }
            };
            space.combine(stream, part, how, gradient)
        })
    }
}

impl Judged for Flat<'_> {
    fn space(&self) -> &Space {
        &self.bridge.space
    }

    fn spent(&mut self) -> &mut Spent {
        &mut self.spent
    }

    fn check(&mut self, stream: &mut Stream, x: &Buffer, _: Option<&Buffer>) -> Result<Check> {
        self.judge(stream, x, None)
    }

    fn recheck(&mut self, stream: &mut Stream, point: &[f32], check: &Check) -> Result<Check> {
        stream.write(self.other.all(), point)?;
        self.judge(stream, &self.other.clone(), check.split.as_ref())
    }

    fn coupling(&self) -> Option<&Coupling> {
        self.coupling.as_ref()
    }

    fn coupling_mut(&mut self) -> Option<&mut Coupling> {
        self.coupling.as_mut()
    }

    fn idle(&self) -> Option<f64> {
        self.bridge.objective.idle_loss()
    }

    fn forget(&mut self) {
        self.latest_is_next = false;
    }
}

impl Smooth for Flat<'_> {
    fn rates(&self) -> &Buffer {
        &self.ones
    }

    fn terrain(&self) -> Terrain {
        Terrain { scale: 1.0, convex: false, coupled: false, most: 1e30, mean: 1.0 }
    }

    fn margins(&self) -> Option<[&Buffer; 2]> {
        None
    }

    fn slopes(&self) -> Option<&Buffer> {
        None
    }

    fn place(&mut self, _: &mut Stream, _: &Buffer) -> Result<()> {
        Ok(())
    }

    fn moved(&mut self, _: &mut Stream) -> Result<()> {
        Ok(())
    }

    fn gradient(
        &mut self,
        stream: &mut Stream,
        x: &Buffer,
        ridge: bool,
        to: &Buffer,
    ) -> Result<()> {
        self.spent.epochs += usize::from(!self.latest_is_next);
        self.arrive(stream, x)?;
        stream.copy(&self.current.gradient, to)?;
        let l2 = if ridge { self.penalty.l2 as f32 } else { 0.0 };
        self.space().combine(stream, to.all(), Combine::new(1.0, l2), x.all())
    }

    fn aim(&mut self, _: &mut Stream, _: &Buffer) -> Result<()> {
        Ok(())
    }

    fn trial(&mut self, stream: &mut Stream, x: &Buffer, direction: &Buffer) -> Result<()> {
        let point = self.other.clone();
        stream.copy(x, &point)?;
        self.space().combine(
            stream,
            point.all(),
            Combine::new(1.0, 1.0).adding(board::STEP),
            direction.all(),
        )?;
        self.spent.epochs += 1;
        self.evaluate(stream, &point)?;
        let rise = self.latest.loss - self.current.loss - LOSS_NOISE * self.current.loss.abs();
        let space = self.space();
        space.set(stream, board::RISE, (rise as f32).min(Shrinkage::UNBOUNDED))?;
        let dots = space.dots(
            1,
            direction.all(),
            self.latest.gradient.all(),
            Some(self.current.gradient.all()),
        );
        stream.record(Op::Map(Map { penalty: Shrinkage::NONE, ..dots }))
    }

    fn searched(&mut self, stream: &mut Stream) -> Result<bool> {
        let done = self.space().get(stream, board::DONE)?;
        self.latest_is_next = done == board::ACCEPTED;
        Ok(done != 0.0)
    }

    fn inverse_root(&mut self, _: &mut Stream) -> Result<Option<InverseRoot>> {
        Ok(None)
    }
}

impl Stochastic for Flat<'_> {
    /// Each batch is taken at the snapshot too.
    const STAGE: usize = 3;

    fn rates(&self) -> &Buffer {
        &self.ones
    }

    fn snapshot(&mut self, stream: &mut Stream, x: &Buffer, gradient: &Buffer) -> Result<()> {
        self.spent.epochs += 2;
        self.arrive(stream, x)?;
        stream.copy(x, &self.other)?;
        stream.copy(&self.current.gradient, gradient)
    }

    fn draw(&mut self, stream: &mut Stream) -> Result<usize> {
        self.spent.epochs += 1;
        self.latest_is_next = false;
        self.order.arrange(stream, Some(generator(self.seed, Draw::Epoch(self.spent.epochs))))?;
        Ok(self.order.batches().len())
    }

    fn batch(
        &mut self,
        stream: &mut Stream,
        index: usize,
        x: &Buffer,
        relative: bool,
        to: &Buffer,
    ) -> Result<()> {
        let batch = self.order.batch(index);
        // A short batch counts as padded.
        let share = (batch.len() * self.order.batches().len()) as f64 / self.rows as f64;
        let rows = (batch, self.tally.slots(0, batch.len()));
        self.bridge.load(stream, x)?;
        self.bridge.gradient(stream, rows, (0.0, share), to)?;
        if relative {
            self.bridge.load(stream, &self.other)?;
            self.bridge.gradient(stream, rows, (1.0, -share), to)?;
        }
        Ok(())
    }
}
