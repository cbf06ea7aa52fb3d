//! Training a fully connected network.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use super::Workbench;
use super::choice::Subject;
use crate::bounds::at_least_one;
use crate::data::{Labels, Schema, dense_size};
use crate::device::op::MAX_OUTPUTS;
use crate::device::{HostMatrix, Needs, PORTABLE_BINDING, Paging, padded};
use crate::models::{Resident, Scaling, Validator, check_size};
use crate::scheduler::{Observer, Run, Selection};
use crate::storage::{Checkpoints, Identity};
use crate::{
    Activation, Dataset, Device, Error, Loss, Model, Precision, Progress, Recipe, Report, Result,
    Sampling, Solver, Trainer, Weights,
};

/// A multilayer perceptron, and how to train it.
///
/// ```
/// use gradwell::ndarray::array;
/// use gradwell::{Adam, Dataset, Device, Mlp};
///
/// let x = array![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
/// let data = Dataset::classes(x.view(), ["even", "odd", "odd", "even"])?;
/// let device = Device::auto()?;
/// let fit = Mlp::new(&[16]).rule(Adam::new(0.05)).epochs(100).train(&device, &data)?;
/// let predicted = fit.model().predict(&device, x.view())?;
/// assert_eq!(predicted.labels().unwrap(), ["even", "odd", "odd", "even"]);
/// # Ok::<(), gradwell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mlp {
    hidden: Vec<usize>,
    /// One for all hidden layers, or one each.
    activations: Vec<Activation>,
    loss: Option<Loss>,
    trainer: Trainer,
    standardize: bool,
    precision: Precision,
    early_stopping: Option<(f64, usize)>,
    start: Option<Weights>,
    /// The classes and columns of the model that `start` came from.
    start_labels: Option<Arc<Labels>>,
    start_schema: Arc<Schema>,
}

/// A trained model, with the report of its run.
#[derive(Clone, Debug)]
pub struct Fit {
    model: Model,
    objective: f64,
    report: Report,
}

impl Mlp {
    /// A network with hidden layers of these widths; with none, a linear model. It uses ReLU, and
    /// trains as [`Trainer::default`] does.
    pub fn new(hidden: &[usize]) -> Self {
        let mut trainer = Trainer::default();
        trainer.subject = Subject::Network;
        Self {
            hidden: hidden.to_vec(),
            activations: vec![Activation::Relu],
            loss: None,
            trainer,
            standardize: true,
            precision: Precision::F32,
            early_stopping: None,
            start: None,
            start_labels: None,
            start_schema: Arc::default(),
        }
    }

    /// A network of the shape of `weights`, which starts from them. They take raw features, as a
    /// [`Model`]'s do. The optimizer starts afresh.
    pub fn from_weights(weights: Weights) -> Self {
        let widths = weights.widths();
        Self { start: Some(weights), ..Self::new(&widths[1..widths.len() - 1]) }
    }

    /// A network with the shape, activations and loss of `model`, which starts from its weights.
    /// The data must have the same classes and columns. The optimizer starts afresh.
    pub fn from_model(model: Model) -> Self {
        let mlp = Self::from_weights(model.weights).activations(&model.activations);
        Self { start_labels: model.labels, start_schema: model.schema, ..mlp.loss(model.loss) }
    }

    /// Sets the activation of every hidden layer.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        self.activations(&[activation])
    }

    /// Sets the activation of each hidden layer.
    #[must_use]
    pub fn activations(self, activations: &[Activation]) -> Self {
        Self { activations: activations.to_vec(), ..self }
    }

    /// Sets the loss. The default is softmax for classes and square for values.
    #[must_use]
    pub fn loss(self, loss: Loss) -> Self {
        Self { loss: Some(loss), ..self }
    }

    /// Sets the update rule, or a whole [`Recipe`]. Weight decay reaches the biases too.
    #[must_use]
    pub fn rule(mut self, recipe: impl Into<Recipe>) -> Self {
        self.trainer.recipe = recipe.into();
        self
    }

    /// Trains by a solver and not by a rule: see [`Trainer::solver`]. A network also takes
    /// [`Solver::hessian_free`], whose batch is the sample that gives each update its curvature. Its
    /// defaults are 1,024 rows and 200 epochs.
    #[must_use]
    pub fn solver(self, solver: Solver) -> Self {
        Self { trainer: self.trainer.solver(solver), ..self }
    }

    /// Sets a solver's penalties. They reach the biases too, and the weights as standardised.
    #[must_use]
    pub fn penalty(self, l2: f64, l1: f64) -> Self {
        Self { trainer: self.trainer.penalty(l2, l1), ..self }
    }

    /// Sets the number of passes over the rows.
    #[must_use]
    pub fn epochs(self, epochs: usize) -> Self {
        Self { trainer: self.trainer.epochs(epochs), ..self }
    }

    /// Sets the rows in a step. An epoch's last batch may be short.
    #[must_use]
    pub fn batch(self, batch: usize) -> Self {
        Self { trainer: self.trainer.batch(batch), ..self }
    }

    /// Sets how batches are drawn.
    #[must_use]
    pub fn sampling(self, sampling: Sampling) -> Self {
        Self { trainer: self.trainer.sampling(sampling), ..self }
    }

    /// Sets the seed of the first weights, the batches and the validation split.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { trainer: self.trainer.seed(seed), ..self }
    }

    /// Whether to train on features, and regression targets, brought to mean 0 and deviation 1.
    /// This is the default. The model takes and gives raw values either way.
    #[must_use]
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
    }

    /// Sets how values are stored while the network trains. A solver takes only `f32`.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Holds out a `fraction` of the rows, stops after `patience` epochs in which their loss has
    /// reached no new low, and returns the weights of the lowest.
    #[must_use]
    pub fn early_stopping(self, fraction: f64, patience: usize) -> Self {
        Self { early_stopping: Some((fraction, patience)), ..self }
    }

    /// Saves the run as it goes: see [`Trainer::checkpoint`].
    #[must_use]
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { trainer: self.trainer.checkpoint(path), ..self }
    }

    /// Carries on from a checkpoint of the same data and settings: see [`Trainer::resume`].
    #[must_use]
    pub fn resume(self, path: impl Into<PathBuf>) -> Self {
        Self { trainer: self.trainer.resume(path), ..self }
    }

    /// The epochs that it is set to, or else their default.
    pub fn planned_epochs(&self) -> usize {
        self.trainer.epoch_count()
    }

    /// The steps in each epoch on `data`, to size a [`Schedule`](crate::Schedule) by.
    pub fn steps_per_epoch(&self, data: &Dataset) -> Result<u64> {
        at_least_one("batch", self.trainer.batch_size() as u64)?;
        let held = self.early_stopping.map_or(Ok(0), |(fraction, _)| data.held_rows(fraction))?;
        Ok((data.rows() - held).div_ceil(self.trainer.batch_size()) as u64)
    }

    /// Trains the network. A run that diverges gives [`Error::Diverged`] and no model.
    pub fn train(&self, device: &Device, data: &Dataset) -> Result<Fit> {
        self.train_with(device, data, |_| ControlFlow::Continue(()))
    }

    /// [`train`](Self::train), with an observer that sees the progress and may end the run.
    pub fn train_with(
        &self,
        device: &Device,
        data: &Dataset,
        mut observer: impl FnMut(&Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Fit> {
        self.plan_memory(device, data)?;
        let untrained = self.untrained(data)?;
        self.check_precision(device, data)?;
        let mut split = None;
        if let Some((fraction, patience)) = self.early_stopping {
            at_least_one("patience", patience as u64)?;
            if self.trainer.solver.is_some() {
                return Err(Error::setting("early stopping", "it is for rules, not solvers"));
            }
            split = Some((data.split(fraction, self.trainer.seed)?, patience));
        }
        let rows = split
            .as_ref()
            .map_or((data, None), |((kept, held), patience)| (kept, Some((held, *patience))));
        device.or_streamed(|device, begun| {
            let identify = |identity: &mut Identity| self.identify(&untrained, data, identity);
            let (checkpoints, paging) =
                (self.trainer.checkpoints(device, identify)?, self.plan_memory(device, data)?);
            self.fit((device, paging), &untrained, rows, checkpoints, &mut |progress| {
                begun.set(true);
                observer(progress)
            })
        })
    }

    /// Checks the settings against the data, and gives the model that training starts from.
    pub(crate) fn untrained(&self, data: &Dataset) -> Result<Model> {
        self.trainer.check()?;
        self.hidden.iter().try_for_each(|&width| at_least_one("hidden width", width as u64))?;
        let activations = match self.activations[..] {
            [all] => vec![all; self.hidden.len()],
            _ if self.activations.len() == self.hidden.len() => self.activations.clone(),
            _ => {
                let (given, layers) = (self.activations.len(), self.hidden.len());
                let reason = format!("{given} are given for {layers} hidden layers");
                return Err(Error::setting("activations", reason));
            }
        };
        let loss = self.loss_for(data)?;
        data.check_matches(self.start_labels.as_deref(), &self.start_schema)?;
        let widths = self.widths(data)?;
        let weights = match &self.start {
            None => Weights::random(&widths, self.trainer.seed),
            Some(start) if start.widths() == widths => start.clone(),
            Some(start) => {
                return Err(Error::Shape(format!(
                    "the starting weights have widths {:?}, and the data needs {widths:?}",
                    start.widths()
                )));
            }
        };
        let (labels, schema) = (data.class_labels().cloned(), data.schema.clone());
        Ok(Model { weights, activations, linear: false, loss, labels, schema })
    }

    /// The features, then each layer's units, unless they are past a limit.
    fn widths(&self, data: &Dataset) -> Result<Vec<usize>> {
        if let HostMatrix::Sparse(_) = data.matrix {
            dense_size(data.rows(), data.features())?;
        }
        let widths = [&[data.features()], &self.hidden[..], &[data.outputs()]].concat();
        check_size(&widths).map(|()| widths)
    }

    /// How to stream the data, if that is needed. Counts only what every such run holds, so that nothing
    /// which fits is refused.
    fn plan_memory(&self, device: &Device, data: &Dataset) -> Result<Option<Paging>> {
        let widths = self.widths(data)?;
        let weights: f64 = widths.windows(2).map(|pair| pair[0] as f64 * pair[1] as f64).sum();
        let state = match &self.trainer.solver {
            Some(_) => 9.0,
            None => self.trainer.recipe.planes().len() as f64,
        };
        let rows = self.trainer.batch_size().min(data.rows()) as f64;
        let pass = |&width: &usize| (rows * width as f64).min(PORTABLE_BINDING as f64);
        let on_device = (2.0 + state) * weights + widths.iter().map(pass).sum::<f64>();
        let saved = if self.trainer.checkpoint_paths().any() { 1.0 + state } else { 0.0 };
        let words =
            (2.0 + saved) * weights + if device.shares_host_memory() { on_device } else { 0.0 };
        crate::memory::check(4.0 * words, || format!("training a network of widths {widths:?}"))?;
        let vectors = self.trainer.solver.as_ref().map_or(0, |solver| solver.kind.keeps().vectors);
        let on_device = on_device + vectors as f64 * weights;
        // Each row has its target and its weight, and a place in two orders.
        let targets = if data.labels().is_some() { 1 } else { data.outputs() };
        let (row, state) =
            (padded(data.features()), on_device as usize + data.rows() * (targets + 3));
        let needs =
            Needs { data: data.rows() * row, longest_row: row.max(padded(targets + 1)), state };
        Ok(device.paging(needs).filter(|_| !device.info().is_cpu()))
    }

    fn check_precision(&self, device: &Device, data: &Dataset) -> Result<()> {
        if self.precision == Precision::F32 {
            return Ok(());
        }
        if self.trainer.solver.is_some() {
            return Err(Error::setting(
                "precision",
                "mixed is for rules: a solver needs finer gradients",
            ));
        }
        if device.info().is_cpu() {
            log::warn!("mixed precision is for GPUs, and the CPU backend keeps to f32");
        } else if !self.standardize {
            Precision::check_fits_half(data)?;
        }
        Ok(())
    }

    fn identify(&self, untrained: &Model, data: &Dataset, identity: &mut Identity) {
        let list = |items: Vec<String>| format!("[{}]", items.join(","));
        identity.add("model", "mlp");
        data.identify(identity);
        identity
            .add("hidden layers", list(self.hidden.iter().map(usize::to_string).collect()))
            .add(
                "activations",
                list(untrained.activations.iter().map(Activation::to_string).collect()),
            )
            .add("loss", untrained.loss)
            .add("standardizing", self.standardize)
            .optional("precision", (self.precision != Precision::F32).then_some(self.precision))
            .optional("validation fraction", self.early_stopping.map(|(fraction, _)| fraction))
            .optional("patience", self.early_stopping.map(|(_, patience)| patience));
        self.start.iter().for_each(|weights| weights.identify_as_start(identity));
        if self.trainer.solver.is_some() {
            identity.add("seed of the weights", self.trainer.seed);
        }
    }

    fn loss_for(&self, data: &Dataset) -> Result<Loss> {
        let classes = data.labels().is_some();
        let loss = self.loss.unwrap_or(if classes { Loss::Softmax } else { Loss::Square });
        if !Loss::FOR_NETWORKS.contains(&loss) {
            return Err(Error::setting(
                "loss",
                format!("{loss} is for linear models: a network takes softmax, square or huber"),
            ));
        }
        loss.check_suits(data)?;
        if data.outputs() > MAX_OUTPUTS {
            let outputs = data.outputs();
            return Err(Error::Limit(format!(
                "{outputs} outputs are past the limit of {MAX_OUTPUTS}"
            )));
        }
        Ok(loss)
    }

    fn fit(
        &self,
        (device, paging): (&Device, Option<Paging>),
        untrained: &Model,
        (data, held): (&Dataset, Option<(&Dataset, usize)>),
        mut checkpoints: Checkpoints,
        observer: Observer<'_>,
    ) -> Result<Fit> {
        let (started, mut stream) = (Report::start(device), device.stream());
        let mut model = untrained.clone();
        let scaling = Scaling::new(data, model.loss, self.standardize, self.start.is_some());
        if self.start.is_some() {
            scaling.unfold(&mut model.weights);
        }
        let bench =
            Workbench::new(device, &mut stream, &model, (data, scaling), &self.trainer, paging)?;
        let mut final_pass = bench.full_pass(&mut stream, &bench.data)?;
        let (held_rows, mut validator, mut selection);
        if let Some((held, patience)) = held {
            held_rows =
                Resident::upload(device, &mut stream, held, &bench.scaling, (1, 0), paging)?;
            validator = bench.full_pass(&mut stream, &held_rows)?;
            let room = [bench.layout.alloc(device)?, bench.layout.alloc(device)?];
            selection = Some(Selection::new(&mut validator, patience, room));
        } else {
            selection = None;
        }

        let mut objective = bench.objective(&mut stream, self.precision)?;
        let shards = &bench.data.shards;
        let journal = match &self.trainer.solver {
            Some(solver) => self.trainer.solve(
                solver,
                (device, &mut stream, &started),
                (shards, &mut objective),
                &mut checkpoints,
                observer,
            )?,
            None => {
                let course = self.trainer.course();
                let mut run = Run::new(&course, device, &mut stream, shards, &mut objective)?;
                run.train(selection.as_mut(), &mut checkpoints, observer)
                    .map_err(|error| self.precision.explain(error, device))?;
                run.into_journal()
            }
        };

        let answer = selection.as_ref().map_or(&bench.parameters, |selection| &selection.best);
        let (losses, rows) = final_pass.score(&mut stream, answer)?;
        let spans: Vec<_> =
            [losses].into_iter().chain(answer.iter().map(|bank| bank.all())).collect();
        let words = stream.read(&spans)?.wait()?;
        let (losses, banks) = words.split_at(losses.len);
        let objective = journal.checked(losses, rows)?;
        model.weights = bench.layout.unpack(banks);
        bench.scaling.fold(&mut model.weights);
        if !model.weights.is_finite() {
            return Err(journal.diverged("a weight is no longer finite".into()));
        }
        Ok(Fit { model, objective, report: started.finish(journal.history) })
    }
}

impl Fit {
    /// The trained model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The trained model alone.
    pub fn into_model(self) -> Model {
        self.model
    }

    /// The model's weighted mean loss on the rows it was trained on, without weight decay.
    pub fn objective(&self) -> f64 {
        self.objective
    }

    /// The course and the cost of the run.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
