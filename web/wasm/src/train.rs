//! Training a network.

use std::ops::ControlFlow;

use gradwell::{Dataset, Device, Features, Loss, Mlp, Model, Progress, Recipe, Rule, Schedule};
use js_sys::Float64Array;
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::JsValue;

use crate::data::Split;
use crate::failure::{Failure, Result};
use crate::host::{Job, Throttle};
use crate::output::{self, to_js, with_field};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    hidden: Option<Vec<usize>>,
    activation: Option<String>,
    output_activation: Option<String>,
    encoding: Option<String>,
    loss: Option<String>,
    dropout: Option<f64>,
    standardize: Option<bool>,
    optimizer: Option<String>,
    lr: Option<f64>,
    weight_decay: Option<f64>,
    schedule: Option<ScheduleName>,
    epochs: Option<usize>,
    batch: Option<usize>,
    validation: Option<f64>,
    patience: Option<usize>,
    holdout: Option<f64>,
    #[serde(default)]
    seed: u64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ScheduleName {
    Constant,
    Cosine,
}

pub fn run(device: &Device, job: &Job) -> Result<JsValue> {
    let options: Options = job.read_options()?;
    let start = job.read_start()?;
    let loss =
        options.loss.as_deref().map(str::parse).transpose()?.or(start.as_ref().map(Model::loss));
    let split = Split::read(job, loss, start.as_ref(), options.holdout, options.seed)?;
    let mlp = options.network(start)?.loss(loss.unwrap_or(Loss::Softmax));
    let mlp = options.with_training(mlp, &split.training)?;
    let preview = job.preview().map(|rows| rows.features()).transpose()?;

    let mut throttle = Throttle::default();
    let mut reported = Ok(());
    let fit = mlp.train_with(device, &split.training, |progress| {
        if reported.is_ok() {
            reported = throttle.report(|| describe(device, progress, preview.as_ref()));
        }
        if reported.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    reported?;
    let extra =
        json!({"objective": fit.objective(), "validationLosses": fit.report().validation_losses()});
    output::fit(device, fit.model(), fit.report(), &split, extra)
}

fn describe(
    device: &Device,
    progress: &Progress<'_>,
    preview: Option<&Features>,
) -> Result<JsValue> {
    let described = to_js(&json!({
        "steps": progress.steps(),
        "plannedSteps": progress.planned_steps(),
        "losses": progress.losses(),
        "validationLosses": progress.validation_losses(),
    }));
    let Some(rows) = preview else { return Ok(described) };
    let predictions = progress.model()?.predict(device, rows.clone())?;
    let scores = Vec::from_iter(predictions.scores_f64().iter().copied());
    Ok(with_field(described, "preview", Float64Array::from(&scores[..])))
}

impl Options {
    fn network(&self, start: Option<Model>) -> Result<Mlp> {
        if start.is_some() && self.hidden.is_some() {
            return Err(Failure::input("the model of init has its own widths: leave out hidden"));
        }
        let mut mlp = start
            .map_or_else(|| Mlp::new(self.hidden.as_deref().unwrap_or(&[128])), Mlp::from_model);
        mlp = self
            .activation
            .as_deref()
            .map(str::parse)
            .transpose()?
            .into_iter()
            .fold(mlp, Mlp::activation);
        mlp = self
            .output_activation
            .as_deref()
            .map(str::parse)
            .transpose()?
            .into_iter()
            .fold(mlp, Mlp::output_activation);
        mlp = self
            .encoding
            .as_deref()
            .map(str::parse)
            .transpose()?
            .into_iter()
            .fold(mlp, Mlp::encoding);
        mlp = self.dropout.into_iter().fold(mlp, Mlp::dropout);
        Ok(self.standardize.into_iter().fold(mlp, Mlp::standardize))
    }

    fn with_training(&self, mlp: Mlp, data: &Dataset) -> Result<Mlp> {
        let mut mlp = self.epochs.into_iter().fold(mlp.seed(self.seed), Mlp::epochs);
        mlp = self.batch.into_iter().fold(mlp, Mlp::batch);
        if self.validation.is_some() || self.patience.is_some() {
            mlp = mlp.early_stopping(self.validation.unwrap_or(0.1), self.patience.unwrap_or(5));
        }
        let mut rule = Rule::named(self.optimizer.as_deref().unwrap_or("adam"))?;
        rule = self.lr.into_iter().fold(rule, Rule::lr);
        rule = self.weight_decay.into_iter().fold(rule, Rule::weight_decay);
        let steps = mlp.steps_per_epoch(data)?.saturating_mul(mlp.planned_epochs() as u64);
        let schedule = match self.schedule {
            Some(ScheduleName::Cosine) => Schedule::cosine(steps.max(1), 0.0),
            Some(ScheduleName::Constant) | None => Schedule::constant(),
        };
        Ok(mlp.rule(Recipe::new(rule).schedule(schedule)))
    }
}
