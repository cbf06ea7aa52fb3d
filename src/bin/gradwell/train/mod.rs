//! The parts of `gradwell train` that all models share: files, interrupts and the summary.

pub mod linear;
pub mod mlp;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gradwell::files::Reader;
use gradwell::plot::Chart;
use gradwell::{Column, Dataset, Device, DeviceInfo, Model, Report};

use crate::interrupt::{Interrupt, Interrupted};
use crate::{BadInput, Global, describe, output, test_set};

#[derive(clap::Args)]
pub struct FileFlags {
    #[command(flatten)]
    test_set: test_set::Flags,
    /// Save the model, as safetensors
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Plot the training curve
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Save the run's state after every epoch or round, and at Ctrl-C
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Resume from a checkpoint. Give the data and the flags again; --epochs, --tol, --device and
    /// --device-memory may differ
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
}

impl FileFlags {
    /// Fails before training if an output cannot be written or would overwrite another file of this
    /// command. However, `--out` may replace `--init`, and `--checkpoint` may replace `--resume`.
    fn check_outputs(
        &self,
        global: &Global,
        inputs: &[&Option<PathBuf>],
        init: &Option<PathBuf>,
    ) -> Result<()> {
        if !global.is_root_rank() {
            return Ok(());
        }
        let Self { test_set, out, plot, checkpoint, resume } = self;
        let mut data_files = Vec::from_iter(test_set.paths());
        for path in inputs.iter().copied().flatten() {
            data_files.extend(global.rank_paths(path)?);
        }
        let data_and = |others: &[&Option<PathBuf>]| -> Vec<PathBuf> {
            others.iter().copied().flatten().chain(&data_files).cloned().collect()
        };
        if let Some(path) = out {
            output::check_writable(path, &data_and(&[checkpoint, resume]))?;
        }
        if let Some(path) = checkpoint {
            output::check_writable(path, &data_and(&[init]))?;
        }
        if let Some(path) = plot {
            output::check_plot_path(path, &data_and(&[init, out, checkpoint, resume]))?;
        }
        let existing = checkpoint.as_ref().filter(|path| path.exists());
        existing.map_or(Ok(()), |path| self.check_replaceable(path))
    }

    /// Refuses to replace a saved model by a checkpoint, and warns before replacing any other file
    /// unless the run resumes.
    fn check_replaceable(&self, path: &Path) -> Result<()> {
        if Model::load(path).is_ok() {
            let reason = "it is a saved model, which a checkpoint would replace: name another file";
            bail!(BadInput(format!("{}: {reason}", path.display())));
        }
        if self.resume.is_none() {
            log::warn!(
                "{0} will be replaced: to carry on from it, add --resume {0}",
                path.display()
            );
        }
        Ok(())
    }

    /// The reader of the training set. When resuming, it does not refuse labels that look like
    /// quantities, because the checkpoint has already determined whether they are classes.
    fn training_reader(&self, global: &Global, reader: Reader) -> Reader {
        global.configure_reader(if self.resume.is_some() {
            reader.refuse_quantities(false)
        } else {
            reader
        })
    }

    /// Runs `train`, whose observer must stop the run when interrupted so that the checkpoint is saved.
    ///
    /// Signals are not caught if there is no checkpoint, or if there are several ranks, since mpirun
    /// kills them all a second later.
    fn run_interruptible<T>(
        &self,
        global: &Global,
        train: impl FnOnce(&Interrupt) -> gradwell::Result<T>,
    ) -> Result<T> {
        let Some(path) = self.checkpoint.as_ref().filter(|_| global.ranks.count() == 1) else {
            return Ok(train(&Interrupt::default())?);
        };
        let interrupt = Interrupt::catch()?;
        let result = train(&interrupt)?;
        if let Some(status) = interrupt.status() {
            let message = format!(
                "interrupted: to carry on, give the same command with --resume {}",
                path.display()
            );
            bail!(Interrupted { status, message });
        }
        Ok(result)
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
    peak_device_bytes: u64,
    ranks: usize,
    exchanges: u64,
    bytes_exchanged: u64,
    objective: f64,
    losses: &'a [f64],
    #[serde(skip_serializing_if = "<[f64]>::is_empty")]
    validation_losses: &'a [f64],
    #[serde(skip_serializing_if = "Option::is_none")]
    best_epoch: Option<usize>,
    /// The validation loss at `best_epoch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    validation_loss: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_from_epoch: Option<usize>,
    #[serde(flatten)]
    scores: test_set::Scores,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Column>,
}

impl<'a> Summary<'a> {
    fn new(
        global: &Global,
        device: &'a Device,
        data: &Dataset,
        test: Option<&Dataset>,
        model: &Model,
        objective: f64,
        report: &'a Report,
    ) -> Result<Self> {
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
            peak_device_bytes: report.peak_device_bytes(),
            ranks: global.ranks.count(),
            exchanges: report.exchanges(),
            bytes_exchanged: report.bytes_exchanged(),
            objective,
            losses: report.losses(),
            validation_losses: report.validation_losses(),
            best_epoch: report.best_epoch(),
            resumed_from_epoch: report.resumed_from_epoch(),
            validation_loss: report
                .best_epoch()
                .and_then(|epoch| report.validation_losses().get(epoch.checked_sub(1)?).copied()),
            scores: test_set::Scores::new(device, model, test)?,
            columns: data.columns(),
        })
    }

    /// Prints the summary as text, with `heading` and `description` as the model's line, and the caller's `results`.
    fn print(&self, heading: &str, description: String, results: &[(&str, String)]) -> Result<()> {
        let Self { epochs, steps, .. } = self;
        let mut lines = vec![("device", self.device.to_string())];
        lines.extend(describe::column_fields(&self.columns));
        let duration = output::format_duration(self.seconds);
        lines.extend([
            (heading, description),
            ("epochs", format!("{epochs}, in {steps} steps and {duration}")),
        ]);
        if let Self { ranks: ranks @ 2.., exchanges, bytes_exchanged, .. } = self {
            let size = indicatif::HumanBytes(*bytes_exchanged);
            lines.push(("ranks", format!("{ranks}, with {exchanges} exchanges of {size} in all")));
        }
        lines.extend(
            self.resumed_from_epoch.map(|epoch| ("resumed from", format!("epoch {epoch}"))),
        );
        lines.extend(self.best_epoch.map(|epoch| {
            let loss = self
                .validation_loss
                .map(|loss| format!(", with a validation loss of {}", output::format_loss(loss)));
            ("kept epoch", format!("{epoch}{}", loss.unwrap_or_default()))
        }));
        lines.extend_from_slice(results);
        lines.extend_from_slice(&self.scores.lines);
        output::print_fields(&lines)?;
        describe::print_classes(&self.scores.test_classes)
    }
}
