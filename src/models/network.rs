//! The forward and backward passes of a fully connected network.

use super::{Activation, Layout, Resident, Tally, Validator};
use crate::Result;
use crate::data::{Batch, Order, Segment};
use crate::device::op::{
    Finish, Forward, Gather, InputGradient, Loss, MAX_PASS_ROWS, Op, Scoring, WeightGradient,
};
use crate::device::{Buffer, Device, LossKernel, Matrix, PORTABLE_BINDING, Span, Stream, padded};

/// The words of one layer's values in a pass that only scores: enough to fill a GPU, and few enough
/// for a CPU's cache.
const SCORING_WORDS: usize = 1 << 20;

/// A network's shape, and room for the values of one pass through it.
pub(crate) struct Network {
    pub layout: Layout,
    activations: Vec<Activation>,
    /// The most rows in a pass. A larger batch takes several.
    pub pass_rows: usize,
    /// The input, then each layer's output. Going back, a layer's deltas replace its output.
    values: Vec<Buffer>,
    /// Each hidden layer's.
    slopes: Vec<Buffer>,
}

impl Network {
    pub fn new(
        device: &Device,
        layout: &Layout,
        activations: &[Activation],
        rows: usize,
    ) -> Result<Self> {
        let binding = device.limits().binding.min(PORTABLE_BINDING);
        let pass_rows = rows.min(MAX_PASS_ROWS).min(binding / widest(layout));
        let alloc = |widths: &[usize]| -> Result<Vec<_>> {
            widths.iter().map(|&width| device.alloc(pass_rows * padded(width))).collect()
        };
        Ok(Self {
            layout: layout.clone(),
            activations: activations.to_vec(),
            pass_rows,
            values: alloc(&layout.widths)?,
            slopes: alloc(&layout.widths[1..layout.widths.len() - 1])?,
        })
    }

    /// A network for passes over `rows` rows that take no gradient.
    pub fn for_scoring(
        device: &Device,
        layout: &Layout,
        activations: &[Activation],
        rows: usize,
    ) -> Result<Self> {
        Self::new(device, layout, activations, rows.min(SCORING_WORDS.div_ceil(widest(layout))))
    }

    fn values(&self, index: usize, rows: usize) -> Matrix<'_> {
        self.values[index].matrix(rows, self.layout.widths[index])
    }

    /// Records a forward pass. Returns the scores or, with `scoring`, their deltas.
    pub fn forward(
        &self,
        stream: &mut Stream,
        parameters: &[Buffer],
        input: Gather<'_>,
        scoring: Option<Scoring<'_>>,
    ) -> Result<Matrix<'_>> {
        let (rows, mut gather, mut unscored) = (input.order.len, Some(input), scoring);
        for (layer, blocks) in self.layout.blocks.iter().enumerate() {
            let finish = match self.activations.get(layer) {
                Some(activation) => {
                    Finish::Activate { kernel: activation.kernel(), slopes: &self.slopes[layer] }
                }
                None => {
                    unscored.take_if(|_| blocks.len() == 1).map_or(Finish::Scores, Finish::Loss)
                }
            };
            for block in blocks {
                stream.record(Op::Forward(Forward {
                    gather: gather.take(),
                    input: self.values(layer, rows),
                    weights: block.matrix(parameters),
                    output: self.values(layer + 1, rows).columns(block.units.clone()),
                    finish,
                }))?;
            }
        }
        let scores = self.values(self.layout.blocks.len(), rows);
        unscored.map_or(Ok(()), |scoring| stream.record(Op::Loss(Loss { scores, scoring })))?;
        Ok(scores)
    }

    fn backward(
        &self,
        stream: &mut Stream,
        parameters: &[Buffer],
        gradients: &[Buffer],
        rows: usize,
        accumulate: bool,
    ) -> Result<()> {
        for (layer, blocks) in self.layout.blocks.iter().enumerate().rev() {
            let (input, deltas) = (self.values(layer, rows), self.values(layer + 1, rows));
            for block in blocks {
                let (deltas, gradient) =
                    (deltas.columns(block.units.clone()), block.matrix(gradients));
                stream.record(Op::WeightGradient(WeightGradient {
                    input,
                    deltas,
                    gradient,
                    accumulate,
                }))?;
            }
            for (index, block) in blocks.iter().enumerate().filter(|_| layer > 0) {
                stream.record(Op::InputGradient(InputGradient {
                    deltas: deltas.columns(block.units.clone()),
                    weights: block.matrix(parameters),
                    output: input,
                    accumulate: index > 0,
                    slopes: (index + 1 == blocks.len()).then(|| &self.slopes[layer - 1]),
                }))?;
            }
        }
        Ok(())
    }
}

fn widest(layout: &Layout) -> usize {
    padded(layout.widths.iter().copied().max().unwrap_or(1))
}

/// A network, a loss and rows to take it on.
pub(crate) struct Evaluation<'a> {
    pub network: Network,
    pub data: &'a Resident,
    pub kernel: LossKernel,
}

impl<'a> Evaluation<'a> {
    /// Adds the batch's losses to `losses`. Where `gradients` are given with a factor, they become
    /// that factor times the gradient of the batch's mean loss.
    pub fn record(
        &self,
        stream: &mut Stream,
        parameters: &[Buffer],
        batch: Batch<'_>,
        losses: Span<'_>,
        gradients: Option<(&[Buffer], f64)>,
    ) -> Result<()> {
        let scale = gradients.map_or(0.0, |(_, gain)| (gain / batch.len() as f64) as f32);
        let mut done = 0;
        for Segment { shard, order, .. } in batch.segments(self.network.pass_rows) {
            let scoring = Scoring {
                kernel: self.kernel,
                targets: &self.data.targets[shard],
                target_width: self.data.target_width,
                order,
                scale,
                losses: losses.part(done..done + order.len),
            };
            let input = Gather { table: &self.data.tables[shard], order };
            self.network.forward(stream, parameters, input, Some(scoring))?;
            if let Some((gradients, _)) = gradients {
                self.network.backward(stream, parameters, gradients, order.len, done > 0)?;
            }
            done += order.len;
        }
        Ok(())
    }

    /// Readies a pass over all rows.
    pub fn over_all_rows(self, device: &Device, stream: &mut Stream) -> Result<FullPass<'a>> {
        let (shards, batch) = (&self.data.shards, self.network.pass_rows);
        let mut order = Order::new(device, shards, batch)?;
        order.arrange(stream, None)?;
        Ok(FullPass { tally: Tally::new(device, shards.rows(), batch)?, order, evaluation: self })
    }
}

pub(crate) struct FullPass<'a> {
    evaluation: Evaluation<'a>,
    order: Order,
    tally: Tally,
}

impl Validator for FullPass<'_> {
    fn score(&mut self, stream: &mut Stream, parameters: &[Buffer]) -> Result<(Span<'_>, usize)> {
        self.tally.clear(stream)?;
        stream.run(|stream| {
            self.order.batches().enumerate().try_for_each(|(index, batch)| {
                let losses = self.tally.slots(index, batch.len());
                self.evaluation.record(stream, parameters, batch, losses, None)
            })
        })?;
        Ok((self.tally.all(), self.evaluation.data.shards.rows()))
    }
}
