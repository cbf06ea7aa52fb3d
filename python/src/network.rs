//! Training a network.

use std::ops::ControlFlow;

use gradwell::{Adam, Mlp, Progress, Rule, Sampling, Sgd, Solver};
use pyo3::prelude::*;

use crate::data::Dataset;
use crate::devices::Choice;
use crate::model::Model;
use crate::runtime::{self, to_exception};

/// The attributes of `_networks.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    hidden: Vec<usize>,
    activation: String,
    loss: String,
    /// An update rule, or a solver.
    method: String,
    lr: f64,
    l2: f64,
    betas: (f64, f64),
    eps: f64,
    momentum: f64,
    nesterov: bool,
    tol: f64,
    batch: usize,
    epochs: usize,
    shuffle: bool,
    standardize: bool,
    seed: u64,
    start: Option<Py<Model>>,
    /// Whether `on_epoch` is given the network as it stands.
    shows_model: bool,
}

impl Settings {
    fn mlp(&self) -> gradwell::Result<Mlp> {
        let mlp = match &self.start {
            Some(start) => Mlp::from_model(start.get().0.clone()),
            None => Mlp::new(&self.hidden).activation(self.activation.parse()?),
        };
        let mlp = mlp
            .loss(self.loss.parse()?)
            .epochs(self.epochs)
            .standardize(self.standardize)
            .seed(self.seed);
        let rule: Rule = match self.method.as_str() {
            "lbfgs" => return Ok(mlp.solver(Solver::lbfgs().tolerance(self.tol)).l2(self.l2)),
            "adam" => Adam::new(self.lr).betas(self.betas).eps(self.eps).into(),
            "sgd" => Sgd::new(self.lr)
                .momentum(self.momentum)
                .nesterov(self.nesterov && self.momentum > 0.0)
                .into(),
            other => Rule::named(other)?.lr(self.lr),
        };
        let sampling = if self.shuffle { Sampling::WithoutReplacement } else { Sampling::Cyclic };
        Ok(mlp.rule(rule.weight_decay(self.l2)).batch(self.batch).sampling(sampling))
    }
}

/// Returns the model, its mean loss, and the passes that it took. `on_epoch` takes each epoch's loss and perhaps the model,
/// and says whether to go on.
#[pyfunction]
pub fn train(
    py: Python<'_>,
    data: &Dataset,
    settings: Settings,
    device: Choice,
    on_epoch: Py<PyAny>,
) -> PyResult<(Model, f64, usize)> {
    let mut reported = 0;
    let mut report = |progress: &Progress<'_>| -> PyResult<bool> {
        for &loss in &progress.losses()[reported..] {
            reported += 1;
            let model = settings
                .shows_model
                .then(|| progress.model().map(Model))
                .transpose()
                .map_err(to_exception)?;
            if !Python::attach(|py| on_epoch.call1(py, (loss, model))?.is_truthy(py))? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let mut goes_on = Ok(true);
    let fit = runtime::run(py, |interrupt| {
        settings.mlp()?.train_with(&device.open()?, &data.0, |progress| {
            if matches!(goes_on, Ok(true)) {
                goes_on = report(progress);
            }
            if matches!(goes_on, Ok(true)) { interrupt.flow() } else { ControlFlow::Break(()) }
        })
    })?;
    goes_on?;
    let (objective, epochs) = (fit.objective(), fit.report().epochs());
    Ok((Model(fit.into_model()), objective, epochs))
}
