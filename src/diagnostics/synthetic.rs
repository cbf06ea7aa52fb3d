//! Seeded random inputs.

use ndarray::Array2;
use rand::RngExt;

use crate::data::{Draw, Order, generator};
use crate::device::{Buffer, Stream};
use crate::models::{Objective, Scaling, Tally};
use crate::solvers::Workbench;
use crate::{Activation, Dataset, Device, Loss, Mlp, Model, Result, Trainer, Weights};

/// Uniform in ±1.
pub(super) fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut random = generator(seed, Draw::Placement);
    (0..len).map(|_| 2.0 * random.random::<f32>() - 1.0).collect()
}

pub(super) fn noisy(device: &Device, stream: &mut Stream, len: usize, seed: u64) -> Result<Buffer> {
    let buffer = device.alloc(len)?;
    stream.write(buffer.all(), &noise(len, seed)).map(|()| buffer)
}

/// A network and rows for it.
pub(crate) struct Problem {
    pub model: Model,
    pub data: Dataset,
}

impl Problem {
    pub fn random(
        widths: &[usize],
        activation: Activation,
        loss: Loss,
        rows: usize,
    ) -> Result<Self> {
        let (features, outputs) = (widths[0], widths[widths.len() - 1]);
        let matrix = |columns: usize, seed| {
            Array2::from_shape_vec((rows, columns), noise(rows * columns, seed)).expect("its size")
        };
        let data = match loss.takes_classes() {
            true => Dataset::classes(matrix(features, 1), (0..rows).map(|row| row % outputs))?,
            false => Dataset::values(matrix(features, 1), 2.0 * matrix(outputs, 2))?,
        };
        let mlp = Mlp::new(&widths[1..widths.len() - 1]).activation(activation).loss(loss);
        Ok(Self { model: mlp.untrained(&data)?, data })
    }

    pub(super) fn upload(
        &self,
        device: &Device,
        stream: &mut Stream,
        batch: usize,
    ) -> Result<(Workbench, Order, Tally)> {
        let scaling = Scaling::new(&self.data, self.model.loss, false, false);
        let trainer = Trainer::default().batch(batch);
        let bench = Workbench::new(device, stream, &self.model, (&self.data, scaling), &trainer)?;
        let mut order = Order::new(device, &bench.data.shards, batch)?;
        order.arrange(stream, Some(generator(0, Draw::Epoch(1))))?;
        Ok((bench, order, Tally::new(device, self.data.rows(), batch)?))
    }

    /// The mean loss of all rows as one batch, and its gradient.
    pub fn gradient(&self, device: &Device) -> Result<(f64, Weights)> {
        let (mut stream, rows) = (device.stream(), self.data.rows());
        let (bench, order, tally) = self.upload(device, &mut stream, rows)?;
        let batch = order.batches().next().expect("one batch");
        bench.objective()?.gradient(&mut stream, batch, tally.slots(0, rows))?;
        let banks: Vec<_> = bench.gradients.iter().map(Buffer::all).collect();
        let gradient = bench.layout.unpack(&stream.read(&banks)?.wait()?);
        Ok((Tally::mean(&stream.read(&[tally.all()])?.wait()?, rows), gradient))
    }
}
