//! The rows that a trained model is scored on, and its scores.

use std::path::PathBuf;

use anyhow::Result;
use gradwell::files::Reader;
use gradwell::{ClassMetrics, Dataset, Device, Model};

use crate::{Global, describe};

#[derive(clap::Args)]
#[group(id = "test_set")]
pub struct Flags {
    /// Rows to score the trained model on
    #[arg(long, value_name = "FILE")]
    pub test: Option<PathBuf>,
    /// The labels for --test, if that is an array file that has none
    #[arg(long, value_name = "FILE.npy", requires = "test")]
    test_labels: Option<PathBuf>,
}

impl Flags {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.test.iter().chain(&self.test_labels).cloned()
    }

    pub fn read(
        &self,
        global: &Global,
        reader: Reader,
        training: &Dataset,
    ) -> Result<Option<Dataset>> {
        let Some(path) = self.test.as_ref().filter(|_| global.is_root_rank()) else {
            return Ok(None);
        };
        let reader = self
            .test_labels
            .iter()
            .fold(global.configure_reader(reader), |reader, labels| reader.labels_of(path, labels));
        Ok(Some(reader.read_like(path, training)?))
    }
}

/// A model's metrics, as a command's JSON has them.
#[derive(Default, serde::Serialize)]
pub struct Scores {
    #[serde(skip_serializing_if = "Option::is_none")]
    test_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_auc: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_log_loss: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub test_classes: Vec<ClassMetrics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_rmse: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_r2: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_loss: Option<f64>,
    #[serde(skip)]
    pub lines: Vec<describe::Field>,
}

impl Scores {
    pub fn new(device: &Device, model: &Model, test: Option<&Dataset>) -> Result<Self> {
        let metrics = test.map(|test| model.metrics(device, test)).transpose()?.unwrap_or_default();
        Ok(Self {
            lines: describe::metrics(&metrics),
            test_accuracy: metrics.accuracy,
            test_auc: metrics.auc,
            test_log_loss: metrics.log_loss,
            test_rmse: metrics.rmse,
            test_r2: metrics.r2,
            test_loss: metrics.loss,
            test_classes: metrics.classes,
        })
    }
}
