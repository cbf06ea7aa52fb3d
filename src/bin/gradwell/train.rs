//! `gradwell train mlp`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gradwell::plot::Chart;
use gradwell::{Activation, Dataset, DeviceInfo, Fit, Loss, Mlp, Model, Weights};

use crate::tables::Tables;
use crate::{BadInput, Global, output, progress, recipe};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// LIBSVM text, .csv, .tsv, .npz or IDX images, gzipped or not [default: the embedded digits]
    data: Option<PathBuf>,
    /// Rows to score the trained model on
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Save the model, as safetensors
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Draw the loss curves
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 30)]
    epochs: usize,
    /// Rows in a step
    #[arg(long, value_name = "N", default_value_t = 64)]
    batch: usize,
    /// The seed of the first weights and of the batches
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
    network: Network,
    #[command(flatten)]
    recipe: recipe::Flags,
    #[command(flatten)]
    tables: Tables,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Network")]
struct Network {
    /// The hidden layers' widths, such as 256,128; alone, no hidden layer [default: 128]
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',', num_args = 0..=1)]
    hidden: Option<Vec<usize>>,
    /// relu, tanh, sigmoid or gelu; one for all hidden layers, or one each [default: relu]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    activation: Option<Vec<Activation>>,
    /// softmax for classes; square or huber for values [default: softmax]
    #[arg(long, value_name = "NAME")]
    loss: Option<Loss>,
    /// Train on the features and targets as they are
    #[arg(long)]
    no_standardize: bool,
    /// Start from a saved model, or from an nn.Sequential's weights as safetensors
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
}

impl Network {
    fn mlp(&self) -> Result<(Mlp, Loss)> {
        let (mut mlp, mut loss) =
            (Mlp::new(self.hidden.as_deref().unwrap_or(&[128])), Loss::Softmax);
        if let Some(path) = &self.init {
            let weights = Weights::load(path)?;
            let widths = weights.widths();
            let hidden = &widths[1..widths.len() - 1];
            if self.hidden.as_ref().is_some_and(|asked| asked != hidden) {
                bail!(BadInput(format!(
                    "{} has hidden layers {hidden:?}: leave out --hidden",
                    path.display()
                )));
            }
            (loss, mlp) = match Model::load(path) {
                Ok(model) => (model.loss(), Mlp::from_model(model)),
                Err(_) => (loss, Mlp::from_weights(weights)),
            };
        }
        if let Some(activations) = &self.activation {
            mlp = mlp.activations(activations);
        }
        let loss = self.loss.unwrap_or(loss);
        Ok((mlp.loss(loss).standardize(!self.no_standardize), loss))
    }
}

#[derive(serde::Serialize)]
struct Summary<'a> {
    device: &'a DeviceInfo,
    rows: usize,
    features: usize,
    epochs: usize,
    steps: u64,
    seconds: f64,
    dispatches: u64,
    submits: u64,
    readbacks: u64,
    objective: f64,
    losses: &'a [f64],
    #[serde(skip_serializing_if = "<[f64]>::is_empty")]
    validation_losses: &'a [f64],
    #[serde(skip_serializing_if = "Option::is_none")]
    best_epoch: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_rmse: Option<f64>,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    arguments.check_outputs()?;
    let (mlp, loss) = arguments.network.mlp()?;
    let (data, test) = arguments.read(loss)?;
    let mlp = arguments.configure(mlp, &data)?;
    let device = global.device.open()?;
    let fit = mlp.train_with(&device, &data, progress::bar(arguments.epochs))?;
    arguments.save(&fit)?;

    let (model, report) = (fit.model(), fit.report());
    let test_if = |classes: bool| test.as_ref().filter(|_| loss.takes_classes() == classes);
    let summary = Summary {
        device: device.info(),
        rows: data.rows(),
        features: data.features(),
        epochs: report.epochs(),
        steps: report.steps(),
        seconds: report.seconds(),
        dispatches: report.counters().dispatches,
        submits: report.counters().submits,
        readbacks: report.counters().readbacks,
        objective: fit.objective(),
        losses: report.losses(),
        validation_losses: report.validation_losses(),
        best_epoch: report.best_epoch(),
        test_accuracy: test_if(true).map(|test| model.accuracy(&device, test)).transpose()?,
        test_rmse: test_if(false).map(|test| model.rmse(&device, test)).transpose()?,
    };
    if global.json { output::json(&summary) } else { summary.print(model) }
}

impl Arguments {
    fn check_outputs(&self) -> Result<()> {
        let mut keep: Vec<&Path> =
            [&self.data, &self.test].into_iter().flatten().map(PathBuf::as_path).collect();
        if let Some(out) = &self.out {
            output::check_writable(out, &keep)?;
        }
        let is_svg =
            |path: &&PathBuf| path.extension().is_none_or(|e| e.eq_ignore_ascii_case("svg"));
        if let Some(plot) = self.plot.as_ref().filter(|plot| !is_svg(plot)) {
            bail!(BadInput(format!("{}: a plot is SVG, so name it .svg", plot.display())));
        }
        keep.extend([&self.out, &self.network.init].into_iter().flatten().map(PathBuf::as_path));
        self.plot.as_ref().map_or(Ok(()), |plot| output::check_writable(plot, &keep))
    }

    fn read(&self, loss: Loss) -> Result<(Dataset, Option<Dataset>)> {
        let reader = self.tables.reader(loss);
        let (data, held) = match &self.data {
            Some(path) => (reader.read(path)?, None),
            None => reader.digits().map(|(data, held)| (data, Some(held)))?,
        };
        let test = self.test.as_ref().map(|path| reader.read_like(path, &data)).transpose()?;
        Ok((data, test.or(held)))
    }

    fn configure(&self, mlp: Mlp, data: &Dataset) -> Result<Mlp> {
        let mut mlp = mlp.epochs(self.epochs).batch(self.batch).seed(self.seed);
        if self.validation.is_some() || self.patience.is_some() {
            mlp = mlp.early_stopping(self.validation.unwrap_or(0.1), self.patience.unwrap_or(5));
        }
        let recipe = self.recipe.recipe(self.epochs, mlp.steps_per_epoch(data)?)?;
        Ok(mlp.rule(recipe))
    }

    fn save(&self, fit: &Fit) -> Result<()> {
        if let Some(path) = &self.out {
            fit.model().save(path)?;
        }
        if let Some(path) = &self.plot {
            let title = format!("{}, {}", shape(fit.model()), self.recipe.optimizer);
            (Chart::new(&title, "epoch", &format!("{} loss", fit.model().loss())))
                .series("training", fit.report().losses())
                .series("validation", fit.report().validation_losses())
                .save(path)?;
        }
        Ok(())
    }
}

fn shape(model: &Model) -> String {
    model.weights().widths().iter().map(usize::to_string).collect::<Vec<_>>().join("-")
}

impl Summary<'_> {
    fn print(&self, model: &Model) -> Result<()> {
        let Self { device, rows, epochs, steps, objective, .. } = self;
        let lines = [
            ("device", Some(device.to_string())),
            ("network", Some(format!("{}, on {rows} rows", shape(model)))),
            (
                "epochs",
                Some(format!("{epochs}, in {steps} steps and {}", output::duration(self.seconds))),
            ),
            ("kept epoch", self.best_epoch.map(|epoch| epoch.to_string())),
            ("training loss", Some(format!("{objective:.6}"))),
            ("test accuracy", self.test_accuracy.map(|share| format!("{:.2}%", 100.0 * share))),
            ("test RMSE", self.test_rmse.map(|rmse| format!("{rmse:.6}"))),
        ];
        let mut given = lines.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.try_for_each(|(name, value)| output::print(format_args!("{name:<15}{value}")))
    }
}
