//! What `gradwell train` does for any model.

pub mod linear;
pub mod mlp;

use std::path::{Path, PathBuf};

use anyhow::Result;
use gradwell::plot::Chart;
use gradwell::{Dataset, Device, DeviceInfo, Model, Report};

use crate::output;

#[derive(clap::Args)]
pub struct Files {
    /// Rows to score the trained model on
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Save the model, as safetensors
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Draw the course of the run
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl Files {
    /// Fails now if a result cannot be written. The model may replace the one that it starts from.
    fn check(&self, inputs: &[&Option<PathBuf>], init: &Option<PathBuf>) -> Result<()> {
        let mut keep: Vec<&Path> =
            inputs.iter().copied().chain([&self.test]).flatten().map(PathBuf::as_path).collect();
        self.out.iter().try_for_each(|out| output::check_writable(out, &keep))?;
        keep.extend([&self.out, init].into_iter().flatten().map(PathBuf::as_path));
        self.plot.iter().try_for_each(|plot| output::check_plot(plot, &keep))
    }

    fn save(&self, model: &Model, chart: &Chart) -> Result<()> {
        self.out.iter().try_for_each(|path| model.save(path))?;
        Ok(self.plot.iter().try_for_each(|path| chart.save(path))?)
    }
}

/// The fields of every training run's JSON.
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

impl<'a> Summary<'a> {
    fn new(
        device: &'a Device,
        (data, test): (&Dataset, Option<&Dataset>),
        (model, objective): (&Model, f64),
        report: &'a Report,
    ) -> Result<Self> {
        let test_if = |classes: bool| test.filter(|_| model.loss().takes_classes() == classes);
        Ok(Self {
            device: device.info(),
            rows: data.rows(),
            features: data.features(),
            epochs: report.epochs(),
            steps: report.steps(),
            seconds: report.seconds(),
            dispatches: report.counters().dispatches,
            submits: report.counters().submits,
            readbacks: report.counters().readbacks,
            objective,
            losses: report.losses(),
            validation_losses: report.validation_losses(),
            best_epoch: report.best_epoch(),
            test_accuracy: test_if(true).map(|test| model.accuracy(device, test)).transpose()?,
            test_rmse: test_if(false).map(|test| model.rmse(device, test)).transpose()?,
        })
    }

    /// Prints what was trained and what came of it, among the lines that all runs share.
    fn print(&self, model: (&str, String), results: &[(&str, String)]) -> Result<()> {
        let Self { epochs, steps, .. } = self;
        let mut lines = vec![
            ("device", self.device.to_string()),
            model,
            (
                "epochs",
                format!("{epochs}, in {steps} steps and {}", output::duration(self.seconds)),
            ),
        ];
        lines.extend(self.best_epoch.map(|epoch| ("kept epoch", epoch.to_string())));
        lines.extend_from_slice(results);
        lines.extend(
            self.test_accuracy.map(|share| ("test accuracy", format!("{:.2}%", 100.0 * share))),
        );
        lines.extend(self.test_rmse.map(|rmse| ("test RMSE", format!("{rmse:.6}"))));
        lines.iter().try_for_each(|(name, value)| output::print(format_args!("{name:<15}{value}")))
    }
}
