//! A network that stays on its device, and is given one batch at a time.

use std::sync::Arc;

use super::Mlp;
use super::device_mlp::dropout_key;
use crate::device::op::{BatchLoss, Op, Samples};
use crate::device::{Buffer, LossKernel, Readback, Span, Stream};
use crate::driver::Stepper;
use crate::loss::given_gradient_kernel;
use crate::nn::{Architecture, DeviceParameters, GradientPass, Inference, InputLayer, Network};
use crate::optimizer::PendingStep;
use crate::{Activation, Counters, Device, Error, Model, Precision, Result, Weights};

/// The rows that a training pass takes at a time, unless [`Mlp::batch`] sets another number.
const DEFAULT_PASS_ROWS: usize = 1 << 14;

/// What every network that is given its batches has, wherever they lie.
///
/// [`host::Network`](crate::host::Network) and the wgpu networks dereference to this. They are made from an [`Mlp`], whose
/// shape, encodings, loss, rule, dropout, seed and starting model they take. The loss is square unless it is set. Nothing
/// is standardised, and there are no epochs. A batch may have any size: [`Mlp::batch`] only says how many rows a training
/// pass takes at a time, which is 16,384 by default and at most 32,768.
///
/// Batches are rows of `f32`, end to end. An input that is not finite is read as 0. A row is left out of a gradient if its
/// target is not finite, or is not one of the classes.
///
/// On a GPU, a method that reads the network sees the work submitted so far.
pub struct NetworkState {
    device: Device,
    /// The model as it was at the start.
    model: Model,
    parameters: DeviceParameters,
    training: Network,
    inference: Inference,
    stepper: Stepper,
    seed: u64,
    /// 0, 1, 2 and so on, for each row of a pass.
    counting: Buffer,
    /// The last training step's losses, with a slot for each row of a pass.
    losses: Buffer,
    /// The rows of that step.
    loss_rows: usize,
    /// Whether a gradient has been recorded since the last step.
    has_gradient: bool,
}

/// What a backward pass is to give.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// Whether it adds to the gradient of the parameters.
    pub parameters: bool,
    pub input_gradient: Option<Span<'a>>,
}

/// A batch, and the loss on it.
#[derive(Clone, Copy)]
struct Batch<'a> {
    inputs: Span<'a>,
    targets: Span<'a>,
    rows: usize,
    kernel: LossKernel,
    scale: f32,
}

impl Mlp {
    /// Refuses the settings that only a run on a data set can follow.
    fn check_for_batches(&self) -> Result<()> {
        let obstacles = [
            (self.trainer.solver.is_some(), "solver"),
            (self.holdout.is_some(), "early stopping"),
            (self.trainer.checkpoint_paths().any_is_set(), "checkpoint"),
            (self.trainer.recipe.average.is_some(), "average"),
            (self.precision != Precision::F32, "precision"),
        ];
        let obstacle = obstacles.into_iter().find(|(applies, _)| *applies);
        obstacle.map_or(Ok(()), |(_, name)| {
            Err(Error::setting(name, "it is for Mlp::train, and not for a Network"))
        })
    }
}

impl NetworkState {
    pub(crate) fn new(device: Device, mlp: &Mlp, inputs: usize, outputs: usize) -> Result<Self> {
        mlp.check_for_batches()?;
        let model = mlp.initial_model_for_batches(inputs, outputs)?;
        let terms = match &model.input_layer {
            Some(layer) => layer.terms(false),
            None => InputLayer::identity(inputs)?.terms(false),
        };
        let architecture =
            Architecture { encoding: Some(Arc::new(terms)), ..mlp.architecture(&device, &model)? };
        let stream = &mut device.stream();
        let parameters = DeviceParameters::new(
            &device,
            stream,
            architecture,
            &model.weights,
            model.grid_entries(),
        )?;
        let rows = mlp.trainer.given_batch_size().unwrap_or(DEFAULT_PASS_ROWS);
        let training =
            Network::for_training(&device, stream, &parameters.architecture, rows, None)?;
        let rows = training.max_pass_rows;
        let counting = device.upload(stream, &Vec::from_iter(0..rows as u32))?;
        stream.submit()?;
        Ok(Self {
            inference: Inference::new(&device, &parameters.architecture, rows)?,
            stepper: Stepper::new(&device, &mlp.trainer.training_plan().recipe, &mut &parameters)?,
            seed: mlp.trainer.seed,
            losses: device.alloc(rows)?,
            loss_rows: 0,
            has_gradient: false,
            device,
            model,
            parameters,
            training,
            counting,
        })
    }

    /// The values in a row of inputs.
    pub fn inputs(&self) -> usize {
        self.model.features()
    }

    /// The values in a row of outputs.
    pub fn outputs(&self) -> usize {
        self.model.outputs()
    }

    /// The values in a row of targets: one for each output or, under the softmax, the index of the class.
    pub fn targets(&self) -> usize {
        if self.model.loss.takes_classes() { 1 } else { self.outputs() }
    }

    /// Sets the learning rate, for the steps from now on. The schedule multiplies it.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        self.stepper.optimizer.set_lr(lr)
    }

    /// Reads the mean loss of the last training step's batch, as it was before that step.
    pub fn loss(&self) -> Result<f64> {
        Ok(self.mean_loss(self.read_losses()?.wait()?))
    }

    /// The async form of [`loss`](Self::loss).
    pub async fn loss_async(&self) -> Result<f64> {
        Ok(self.mean_loss(self.read_losses()?.wait_async().await?))
    }

    /// Reads the network into a model, to save or to start another from.
    pub fn model(&self) -> Result<Model> {
        self.model_with(&self.read_parameters()?.wait()?)
    }

    /// The async form of [`model`](Self::model).
    pub async fn model_async(&self) -> Result<Model> {
        self.model_with(&self.read_parameters()?.wait_async().await?)
    }

    fn read_losses(&self) -> Result<Readback> {
        if self.loss_rows == 0 {
            return Err(Error::State("the network has taken no training step".into()));
        }
        self.device.stream().read(&[self.losses.all()])
    }

    fn mean_loss(&self, losses: Vec<f32>) -> f64 {
        losses.into_iter().map(f64::from).sum::<f64>() / self.loss_rows as f64
    }

    fn read_parameters(&self) -> Result<Readback> {
        let DeviceParameters { architecture, values, .. } = &self.parameters;
        self.device.stream().read(&Vec::from_iter(architecture.spans_of(values)))
    }

    fn model_with(&self, values: &[f32]) -> Result<Model> {
        let (weights, entries) = self.parameters.architecture.unpack(values);
        let mut model = self.model.clone();
        model.set_parameters(weights, entries);
        match model.is_finite() {
            true => Ok(model),
            false => {
                Err(Error::State("a weight is no longer finite; try a lower learning rate".into()))
            }
        }
    }

    /// Reads the gradient that the next step would take: that of the layers, and that of the grids' values in the order
    /// that a model file has them. What is frozen has a gradient of zero, or none.
    pub fn gradient(&self) -> Result<(Weights, Vec<f32>)> {
        self.check_has_gradient()?;
        let DeviceParameters { architecture, gradients, grid, .. } = &self.parameters;
        let stream = &mut self.device.stream();
        self.training.sum_partial_gradients(stream, gradients)?;
        let of_layers = stream.read(&Vec::from_iter(gradients.iter().map(Buffer::all)))?.wait()?;
        let of_grids = grid.as_ref().map_or(Ok(Vec::new()), |grid| grid.read_gradient(stream))?;
        Ok((architecture.layout.unpack(&of_layers), of_grids))
    }

    /// The work done on the network's device through gradwell.
    pub fn counters(&self) -> Counters {
        self.device.counters()
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    #[cfg(any(feature = "wgpu-30", feature = "wgpu-31"))]
    pub(crate) fn parameters(&self) -> &DeviceParameters {
        &self.parameters
    }

    fn check_has_gradient(&self) -> Result<()> {
        let reason = "the network has had no backward pass since its last step";
        self.has_gradient.then_some(()).ok_or_else(|| Error::State(reason.into()))
    }

    /// The rows of a batch with so many values of `inputs`, if each of the `others` has as many. They are given by their
    /// name, their number of values, and the values in a row.
    pub(crate) fn check_rows<'a>(
        &self,
        inputs: usize,
        others: impl IntoIterator<Item = (&'a str, usize, usize)>,
    ) -> Result<usize> {
        let (rows, width) = (inputs / self.inputs(), self.inputs());
        if !inputs.is_multiple_of(width) {
            return Err(Error::Shape(format!(
                "the inputs have {inputs} values, which are not whole rows of {width}"
            )));
        }
        match others.into_iter().find(|&(_, len, width)| len != rows * width) {
            Some((name, len, width)) => Err(Error::Shape(format!(
                "{len} values are given for the {name}, and {rows} rows of {width} are {}",
                rows * width
            ))),
            None => Ok(rows),
        }
    }

    pub(crate) fn record_inference(
        &self,
        stream: &mut Stream,
        inputs: Span<'_>,
        outputs: Span<'_>,
    ) -> Result<()> {
        self.check_rows(inputs.len, [("outputs", outputs.len, self.outputs())])?;
        let DeviceParameters { architecture, values, .. } = &self.parameters;
        self.inference.record(stream, architecture, values, &self.counting, inputs, outputs)
    }

    /// Records a forward pass, and a backward pass from a caller's gradient of the outputs.
    pub(crate) fn record_backward(
        &mut self,
        stream: &mut Stream,
        inputs: Span<'_>,
        output_gradient: Span<'_>,
        wanted: Wanted<'_>,
    ) -> Result<()> {
        let input_gradient =
            wanted.input_gradient.map(|to| ("input gradient", to.len, self.inputs()));
        let of_outputs = ("output gradient", output_gradient.len, self.outputs());
        let rows = self.check_rows(inputs.len, [of_outputs].into_iter().chain(input_gradient))?;
        if self.parameters.architecture.dropout > 0.0 {
            return Err(Error::setting(
                "dropout",
                "it needs train_step, since the outputs that infer gives have none",
            ));
        }
        let batch = Batch {
            inputs,
            targets: output_gradient,
            rows,
            kernel: given_gradient_kernel(),
            scale: 1.0,
        };
        self.record_gradient(stream, batch, wanted)
    }

    /// Records the gradient of a batch's mean loss, and a step. An empty batch takes none.
    pub(crate) fn record_training_step(
        &mut self,
        stream: &mut Stream,
        inputs: Span<'_>,
        targets: Span<'_>,
    ) -> Result<Option<PendingStep>> {
        let rows = self.check_rows(inputs.len, [("targets", targets.len, self.targets())])?;
        if rows == 0 {
            return Ok(None);
        }
        stream.record(Op::Clear(self.losses.all()))?;
        let batch = Batch {
            inputs,
            targets,
            rows,
            kernel: self.model.loss.network_kernel(1.0),
            scale: (rows as f32).recip(),
        };
        self.record_gradient(stream, batch, Wanted { parameters: true, input_gradient: None })?;
        self.loss_rows = rows;
        self.record_step(stream).map(Some)
    }

    fn record_gradient(
        &mut self,
        stream: &mut Stream,
        batch: Batch<'_>,
        wanted: Wanted<'_>,
    ) -> Result<()> {
        let Batch { inputs, targets, rows: all_rows, .. } = batch;
        let (width, target_width) = (self.inputs(), targets.len / all_rows.max(1));
        let kernel = LossKernel {
            output: self.model.output_activation.map(Activation::kernel),
            ..batch.kernel
        };
        let dropout_key = dropout_key(self.seed, self.stepper.optimizer.next_step().number);
        for first in (0..all_rows).step_by(self.training.max_pass_rows) {
            let rows = self.training.max_pass_rows.min(all_rows - first);
            let order = self.counting.span(0..rows);
            let pass = GradientPass {
                input: Samples {
                    buffer: inputs.buffer,
                    packed_start: Some(inputs.start + first * width),
                    order,
                },
                loss: BatchLoss {
                    kernel,
                    targets: targets.buffer,
                    target_width,
                    packed_start: Some(targets.start + first * target_width),
                    order,
                    scale: batch.scale,
                    losses: self.losses.span(0..rows),
                },
                of_parameters: wanted.parameters,
                accumulate: self.has_gradient || first > 0,
                input_gradient: wanted
                    .input_gradient
                    .map(|to| to.slice(first * width..(first + rows) * width)),
                dropout_key: dropout_key.wrapping_add(first as u32),
            };
            self.training.gradient(stream, &self.parameters, pass)?;
        }
        self.has_gradient |= wanted.parameters && all_rows > 0;
        Ok(())
    }

    /// Records a step from the gradient so far.
    pub(crate) fn record_step(&mut self, stream: &mut Stream) -> Result<PendingStep> {
        self.check_has_gradient()?;
        self.has_gradient = false;
        let partials =
            self.training.partials_for_update().filter(|_| self.stepper.takes_partial_gradients());
        if partials.is_none() {
            self.training.sum_partial_gradients(stream, &self.parameters.gradients)?;
        }
        self.stepper.update(stream, &mut &self.parameters, partials)
    }
}

impl std::fmt::Debug for NetworkState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Network")
            .field("encodings", &self.model.input_layer)
            .field("widths", &self.parameters.architecture.layout.widths)
            .finish_non_exhaustive()
    }
}
