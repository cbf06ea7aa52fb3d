//! A network's run, and what it gives.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::{DeviceMlp, Holdout, Mlp};
use crate::device::Paging;
use crate::driver::{EarlyStopping, EpochLoop, Observer};
use crate::model::Training;
use crate::nn::{DeviceDataset, Scaling, ScalingPlan};
use crate::objective::Validator;
use crate::solvers::flat::RunContext;
use crate::storage::{Checkpoints, RunIdentity};
use crate::weights::ModelOffsets;
use crate::{Dataset, Device, Model, Progress, Report, Result, Weights};

/// A trained model, with the report of its run.
#[derive(Clone, Debug)]
pub struct Fit {
    pub(super) model: Model,
    objective: f64,
    report: Report,
}

/// The rows that a network trains on, and any that early stopping holds out.
#[derive(Clone, Copy)]
pub(super) struct DataSplit<'a> {
    pub training: &'a Dataset,
    pub validation: Option<&'a Dataset>,
}

impl Mlp {
    pub(super) fn fit(
        &self,
        device: &Device,
        paging: Option<Paging>,
        initial: &Model,
        split: DataSplit<'_>,
        mut checkpoints: Checkpoints,
        observer: Observer<'_>,
    ) -> Result<Fit> {
        let data = split.training;
        let started = Report::start(device, data.ranks());
        let mut stream = device.stream();
        let mut model = initial.clone();
        let scaling = Scaling::new(data, self.scaling_plan(initial))?;
        if self.start.is_some() {
            model.weights = scaling.unfold(&model.weights);
        }
        if self.has_new_output_layer {
            // Its random weights are already for scaled targets.
            model.weights.layers.pop();
            model.weights.layers.extend(initial.weights.layers.last().cloned());
        }
        if self.start.is_none() || self.has_new_output_layer {
            scaling.centre_first_scores(&mut model.weights);
        }
        let mlp = DeviceMlp::new(device, &mut stream, &model, data, scaling, self, paging)?;
        let mut final_pass = mlp.full_pass(&mut stream, &mlp.data)?;
        let (validation_data, mut validator, mut early_stopping);
        if let Some((validation, Holdout { patience, .. })) = split.validation.zip(self.holdout) {
            validation_data =
                DeviceDataset::upload(device, &mut stream, validation, &mlp.scaling, 1, 0, paging)?;
            validator = mlp.full_pass(&mut stream, &validation_data)?;
            let candidate = mlp.parameters.alloc_like(device)?;
            let best_weights = mlp.parameters.alloc_like(device)?;
            early_stopping =
                Some(EarlyStopping::new(&mut validator, patience, candidate, best_weights));
        } else {
            early_stopping = None;
        }

        let architecture = &mlp.parameters.architecture;
        let with_parameters = |mut model: Model, values: &[f32]| {
            let (weights, entries) = architecture.unpack(values);
            model.set_parameters(
                self.with_frozen_layers(mlp.scaling.fold(weights), initial),
                entries,
            );
            model
        };
        let read_model = || {
            let spans = Vec::from_iter(architecture.spans_of(&mlp.parameters.values));
            Ok(with_parameters(model.clone(), &device.stream().read(&spans)?.wait()?))
        };
        let observer: Observer<'_> = &mut |progress| {
            observer(&Progress { read_model: Some(AssertUnwindSafe(&read_model)), ..*progress })
        };

        let mut objective = mlp.objective(&mut stream, self.precision)?;
        let shards = &mlp.data.shards;
        let loss_history = match &self.trainer.solver {
            Some(solver) => {
                let checkpoints = &mut checkpoints;
                let context =
                    RunContext { device, stream: &mut stream, started: &started, checkpoints };
                self.trainer.solve(solver, context, shards, &mut objective, observer)?
            }
            None => {
                let plan = self.trainer.training_plan();
                let mut run = EpochLoop::new(&plan, device, &mut stream, shards, &mut objective)?;
                run.train(early_stopping.as_mut(), &mut checkpoints, observer)
                    .map_err(|error| self.precision.add_overflow_hint(error, device))?;
                run.into_loss_history()
            }
        };

        let parameters = early_stopping
            .as_ref()
            .map_or(&mlp.parameters.values, |early_stopping| &early_stopping.best_weights);
        let (losses, rows) = final_pass.record_losses(&mut stream, parameters)?;
        let spans: Vec<_> = [losses].into_iter().chain(architecture.spans_of(parameters)).collect();
        let values = stream.read(&spans)?.wait()?;
        let (losses, weights) = values.split_at(losses.len);
        let mut objective = loss_history.checked_mean(losses, rows)?;
        let mut model = with_parameters(model, weights);
        if !model.is_finite() {
            return Err(loss_history.diverged("a weight is no longer finite".into()));
        }
        if !mlp.scaling.has_common_unit() {
            objective = model.regression_loss(device, data)?;
        }
        let report = started.finish(loss_history.history);
        model.training = Arc::new(self.training_record(data, objective, &report));
        Ok(Fit { model, objective, report })
    }

    pub(crate) fn scaling_plan<'a>(&self, model: &'a Model) -> ScalingPlan<'a> {
        ScalingPlan {
            loss: model.loss,
            output_activation: model.output_activation,
            input_layer: model.input_layer.as_deref(),
            standardize: self.standardize,
            keep_constant: self.start.is_some(),
        }
    }

    /// Puts the frozen layers back as they were, since scaling and folding have rounded them.
    fn with_frozen_layers(&self, mut weights: Weights, initial: &Model) -> Weights {
        if self.frozen_layers == 0 {
            return weights;
        }
        weights.layers[..self.frozen_layers]
            .clone_from_slice(&initial.weights.layers[..self.frozen_layers]);
        let features = initial.weights.offsets.features.clone();
        Weights::with_offsets(weights.layers, ModelOffsets { features, ..weights.offsets })
    }

    /// What a saved model says of how it was trained.
    fn training_record(&self, data: &Dataset, objective: f64, report: &Report) -> Training {
        let mut facts = RunIdentity::default();
        facts.add("rows", data.rows()).add("standardizing", self.standardize);
        facts.add_optional("dropout", (self.dropout > 0.0).then_some(self.dropout));
        facts.add_optional("frozen layers", (self.frozen_layers > 0).then_some(self.frozen_layers));
        self.trainer.identify(&mut facts);
        facts.add("epochs run", report.epochs()).add_optional("kept epoch", report.best_epoch());
        facts.add("objective", objective);
        Training { facts, ..Training::default() }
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

    /// The history and the cost of the run.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
