//! A network and its training rows on a device, and the objective that they make.

use crate::data::Batch;
use crate::device::op::Operands;
use crate::device::{Buffer, Span, Stream};
use crate::models::{Evaluation, FullPass, Layout, Network, Objective, Resident, Scaling};
use crate::{Activation, Dataset, Device, Model, Result, Trainer};

pub(crate) struct Workbench {
    device: Device,
    activations: Vec<Activation>,
    batch: usize,
    pub scaling: Scaling,
    pub layout: Layout,
    pub parameters: Vec<Buffer>,
    pub gradients: Vec<Buffer>,
    pub data: Resident,
}

impl Workbench {
    /// `model`'s weights are for data scaled by `scaling`.
    pub fn new(
        device: &Device,
        stream: &mut Stream,
        model: &Model,
        (data, scaling): (&Dataset, Scaling),
        trainer: &Trainer,
    ) -> Result<Self> {
        let (batch, seed) = (trainer.batch_size(), trainer.course.seed);
        let layout = Layout::new(device, &model.weights.widths())?;
        Ok(Self {
            device: device.clone(),
            activations: model.activations.clone(),
            batch: batch.min(data.rows()),
            parameters: layout.upload(device, stream, &model.weights)?,
            gradients: layout.alloc(device)?,
            data: Resident::upload(device, stream, data, &scaling, batch, seed)?,
            scaling,
            layout,
        })
    }

    pub fn objective(&self) -> Result<impl Objective + '_> {
        let network = Network::new(&self.device, &self.layout, &self.activations, self.batch)?;
        let evaluation = Evaluation { network, data: &self.data, kernel: self.scaling.kernel() };
        Ok(NetworkObjective { bench: self, evaluation })
    }

    /// Readies a pass that takes the loss of all of `data`.
    pub fn full_pass<'a>(&self, stream: &mut Stream, data: &'a Resident) -> Result<FullPass<'a>> {
        let network = Network::for_scoring(
            &self.device,
            &self.layout,
            &self.activations,
            data.shards.rows(),
        )?;
        Evaluation { network, data, kernel: self.scaling.kernel() }
            .over_all_rows(&self.device, stream)
    }
}

struct NetworkObjective<'a> {
    bench: &'a Workbench,
    evaluation: Evaluation<'a>,
}

impl Objective for NetworkObjective<'_> {
    fn operands(&mut self) -> Vec<Operands<'_>> {
        let pairs = self.bench.parameters.iter().zip(&self.bench.gradients);
        pairs
            .map(|(x, g)| Operands::Device { values: x.all(), gradient: g.all(), mask: None })
            .collect()
    }

    fn gradient(&mut self, stream: &mut Stream, batch: Batch<'_>, losses: Span<'_>) -> Result<()> {
        let Workbench { parameters, gradients, scaling, .. } = self.bench;
        self.evaluation.record(stream, parameters, batch, losses, Some((gradients, scaling.gain())))
    }

    fn loss_unit(&self) -> f64 {
        self.bench.scaling.loss_unit()
    }

    fn gain(&self) -> f64 {
        self.bench.scaling.gain()
    }

    fn idle_loss(&self) -> Option<f64> {
        Some(self.bench.scaling.idle_loss)
    }
}
