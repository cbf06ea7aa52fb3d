//! `gradwell train mlp`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gradwell::diagnostics::registries::describe_losses;
use gradwell::plot::Chart;
use gradwell::{
    Activation, Dataset, Fit, Loss, Mlp, Model, Precision, Rule, Sampling, Solver, Weights,
};

use super::{FileFlags, Summary};
use crate::describe::format_widths;
use crate::encoding::EncodingFlag;
use crate::reading::DataFlags;
use crate::{BadInput, Global, class_weights, output, progress, recipe};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A table (.csv, .tsv, .data, .txt, .parquet), LIBSVM text, .npz, .npy or IDX images; plain, .gz or .bz2; - for
    /// standard input [default: the embedded digits]
    data: Option<PathBuf>,
    #[command(flatten)]
    files: FileFlags,
    /// Passes over the data [default: 30; 200 for hessian-free and saddle-free-newton]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// Rows in a step [default: 64; 1024 for the curvature of hessian-free and saddle-free-newton]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// How they are drawn: without-replacement, with-replacement or cyclic [default: the first]
    #[arg(long, value_name = "NAME")]
    sampling: Option<Sampling>,
    /// The seed of the first weights, the batches and any noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Hold out this share of the rows, and keep the weights that do best on it [default with
    /// --patience: 0.1]
    #[arg(long, value_name = "FRACTION")]
    validation: Option<f64>,
    /// Stop after this many epochs with no better validation loss [default with --validation: 5]
    #[arg(long, value_name = "N")]
    patience: Option<usize>,
    #[command(flatten)]
    class_weights: class_weights::Flags,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    recipe: recipe::Flags,
    #[command(flatten)]
    reading: DataFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Network")]
struct NetworkFlags {
    /// The hidden layers' widths, such as 256,128; alone, no hidden layer [default: 128]
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',', num_args = 0..=1)]
    hidden: Option<Vec<usize>>,
    /// relu, tanh, sigmoid, gelu, sine or exp; one for all hidden layers, or one each [default: relu]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    activation: Option<Vec<Activation>>,
    /// An activation for the last layer of a network that predicts values [default: none]
    #[arg(long, value_name = "NAME")]
    output_activation: Option<Activation>,
    /// Encode all features, or those that are listed, by name or by a number from 1: frequency, grid (1 to 4 features),
    /// one-blob or spherical-harmonics (a direction). It is sized from the data, and may be repeated
    #[arg(long, value_name = "NAME[:FEATURES]")]
    encoding: Vec<EncodingFlag>,
    /// The chance that a step drops a hidden unit from a row
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    dropout: f64,
    #[arg(long, value_name = "NAME", help = format!("{} [default: softmax]", describe_losses(false)))]
    loss: Option<Loss>,
    /// Train on the features and targets as they are
    #[arg(long)]
    no_standardize: bool,
    /// f32, or mixed: on a GPU, store hidden values in f16 and sum in f32
    #[arg(long, value_name = "NAME", default_value_t = Precision::F32)]
    precision: Precision,
    /// Start from a saved model, or from an nn.Sequential's weights as safetensors
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Keep the first N layers of --init as they are
    #[arg(long, value_name = "N", requires = "init")]
    freeze: Option<usize>,
    /// Replace the last layer of --init, for new classes or targets
    #[arg(long, requires = "init")]
    new_output_layer: bool,
}

impl NetworkFlags {
    /// Returns the network, and the saved model that it starts from, if there is one.
    fn mlp(&self) -> Result<(Mlp, Option<Model>)> {
        let mut mlp = Mlp::new(self.hidden.as_deref().unwrap_or(&[128]));
        let mut start = None;
        if let Some(path) = &self.init {
            let weights = Weights::load(path)?;
            self.check_hidden_widths(path, &weights.widths())?;
            start = Model::load(path).ok();
            mlp = start.clone().map_or(Mlp::from_weights(weights), Mlp::from_model);
        }
        if let Some(activations) = &self.activation {
            mlp = mlp.activations(activations);
        }
        mlp = self
            .output_activation
            .into_iter()
            .fold(mlp.dropout(self.dropout), Mlp::output_activation);
        mlp = self
            .freeze
            .into_iter()
            .fold(if self.new_output_layer { mlp.new_output_layer() } else { mlp }, Mlp::freeze);
        mlp = mlp.loss(self.loss(start.as_ref()).unwrap_or(Loss::Softmax));
        Ok((mlp.precision(self.precision).standardize(!self.no_standardize), start))
    }

    fn loss(&self, start: Option<&Model>) -> Option<Loss> {
        self.loss.or(start.filter(|_| !self.new_output_layer).map(Model::loss))
    }

    /// Refuses a `--hidden` that disagrees with the `widths` of the weights in `path`.
    fn check_hidden_widths(&self, path: &Path, widths: &[usize]) -> Result<()> {
        let hidden = &widths[1..widths.len() - 1];
        let Some(asked) = self.hidden.as_ref().filter(|asked| *asked != hidden) else {
            return Ok(());
        };
        let wanted = [&widths[..1], asked, &widths[widths.len() - 1..]].concat();
        let first_mismatch = widths.iter().zip(&wanted).position(|(a, b)| a != b);
        let layer = first_mismatch.unwrap_or(widths.len().min(wanted.len()) - 1);
        let [given, needed] = [widths, &wanted].map(|widths| [widths[layer], widths[layer - 1]]);
        bail!(BadInput(format!(
            "{} has hidden layers {hidden:?}, so its tensor {}.weight has shape {given:?} where --hidden needs \
             {needed:?}: leave out --hidden",
            path.display(),
            2 * (layer - 1)
        )))
    }
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    arguments.files.check_outputs(
        global,
        &[&arguments.data, &arguments.reading.labels],
        &arguments.network.init,
    )?;
    let (mlp, start) = arguments.network.mlp()?;
    let (data, test) = arguments.read(start.as_ref(), global)?;
    let mlp = arguments.configure(mlp, &data)?;
    let device = global.open_device()?;
    let fit = arguments.files.run_interruptible(global, |interrupt| {
        mlp.train_with(&device, &data, progress::bar(mlp.planned_epochs(), interrupt))
    })?;
    if !global.is_root_rank() {
        return Ok(());
    }
    arguments.files.save(fit.model(), &arguments.chart(&fit))?;

    let summary = Summary::new(
        global,
        &device,
        &data,
        test.as_ref(),
        fit.model(),
        fit.objective(),
        fit.report(),
    )?;
    if global.json {
        return output::print_json(&summary);
    }
    let network = format!("{}, on {} rows", format_widths(fit.model()), data.rows());
    let mut results =
        Vec::from_iter(fit.model().encodings().into_iter().map(|line| ("encoding", line)));
    results.push(("training loss", output::format_loss(fit.objective())));
    summary.print("network", network, &results)
}

impl Arguments {
    /// Reads the training data, and any test data.
    fn read(&self, start: Option<&Model>, global: &Global) -> Result<(Dataset, Option<Dataset>)> {
        let reader =
            self.files.training_reader(global, self.reading.reader(self.network.loss(start)));
        let (data, held) = match &self.data {
            Some(path) => (self.reading.read(reader.clone(), path, start)?, None),
            None => reader.digits().map(|(data, held)| (data, Some(held)))?,
        };
        let test = self.files.test_set.read(global, reader, &data)?;
        Ok((self.class_weights.apply_to_dataset(data)?, test.or(held)))
    }

    fn configure(&self, mlp: Mlp, data: &Dataset) -> Result<Mlp> {
        let mut mlp = self.epochs.into_iter().fold(mlp.seed(self.seed), Mlp::epochs);
        for encoding in &self.network.encoding {
            mlp = mlp.encoding(encoding.for_data(data)?);
        }
        mlp = self.batch.into_iter().fold(mlp, Mlp::batch);
        mlp = self.sampling.into_iter().fold(mlp, Mlp::sampling);
        mlp = self.files.checkpoint.iter().fold(mlp, Mlp::checkpoint);
        mlp = self.files.resume.iter().fold(mlp, Mlp::resume);
        if self.validation.is_some() || self.patience.is_some() {
            mlp = mlp.early_stopping(self.validation.unwrap_or(0.1), self.patience.unwrap_or(5));
        }
        let method = self.recipe.method();
        if Rule::named(method).is_err() {
            return self.recipe.configure_solver(mlp, Solver::named(method)?);
        }
        let recipe =
            self.recipe.recipe(method, mlp.planned_epochs(), mlp.steps_per_epoch(data)?)?;
        Ok(mlp.rule(recipe))
    }

    fn chart(&self, fit: &Fit) -> Chart {
        let title = format!("{}, {}", format_widths(fit.model()), self.recipe.method());
        let report = fit.report();
        let axis = if report.losses().len() == report.epochs() { "epoch" } else { "round" };
        Chart::new(&title, axis, &format!("{} loss", fit.model().loss()))
            .series("training", report.losses())
            .series("validation", report.validation_losses())
    }
}
