//! Running a solver on a network, or on a model that brings its own gradient.

use super::choice::Choice;
use super::spec::OnGeneral;
use crate::data::Shards;
use crate::device::Stream;
use crate::driver::{LossHistory, Observer, RunStart, StoppingRule};
use crate::objective::{BatchSettings, FlatObjective, Objective};
use crate::storage::Checkpoints;
use crate::{Device, Error, Progress, Result, Round, Solver, Trainer};

/// Where a run takes place, and where it is saved.
pub(super) struct RunContext<'a> {
    pub device: &'a Device,
    pub stream: &'a mut Stream,
    pub started: &'a RunStart<'a>,
    pub checkpoints: &'a mut Checkpoints,
}

impl Trainer {
    /// Runs a solver, and leaves its best point in the objective.
    pub(super) fn solve(
        &self,
        solver: &Solver,
        context: RunContext<'_>,
        shards: &Shards,
        objective: &mut dyn Objective,
        observer: Observer<'_>,
    ) -> Result<LossHistory> {
        let RunContext { device, stream, started, checkpoints } = context;
        let Choice { solver, penalty, terms, has_structure } =
            self.resolve(solver, FlatObjective::parameter_count(objective))?;
        let mut loss_history = LossHistory::new(objective, started.ranks);
        solver.warn_of_unused_settings();
        let seed = self.batch_seed();
        let batches = BatchSettings {
            shards,
            batch_size: self.batch_size(),
            sampling: self.batch_sampling(),
            seed,
        };
        let (mut flat, x) =
            FlatObjective::new(device, stream, objective, &penalty, terms.as_ref(), batches)?;
        let new = match solver.spec.general {
            OnGeneral::Gradients(new) | OnGeneral::Curvature { new, .. } => new,
            OnGeneral::Refused => unreachable!("{} has been refused", solver.name),
        };
        let mut method = new(&solver.clone().seed(seed), &mut flat, stream, x)?;
        let max_epochs = self.epoch_count();
        if max_epochs < method.min_passes() {
            return Err(Error::setting(
                "epochs",
                format!("a round of {} takes {}", solver.name(), method.min_passes()),
            ));
        }
        let mut round_observer = |rounds: &[Round]| {
            loss_history.history.append_rounds(rounds);
            // The passes in a step are known only from the run so far.
            let planned_steps = match rounds[rounds.len() - 1] {
                Round { epochs: done @ 1.., steps, .. } => {
                    steps.saturating_mul(max_epochs as u64) / done as u64
                }
                _ => max_epochs as u64,
            };
            observer(&Progress { history: &loss_history.history, planned_steps, read_model: None })
        };
        let tolerance = solver.tolerance.unwrap_or(if has_structure { 1e-4 } else { 1e-6 });
        let stopping_rule = StoppingRule { tolerance, max_epochs, on_rise: solver.on_rise() };
        let outcome = stopping_rule.run(
            &mut flat,
            &mut *method,
            stream,
            checkpoints,
            started,
            &mut round_observer,
        )?;
        drop(method);
        loss_history.history.residuals = outcome.best.residuals;
        loss_history.history.resumed_from = outcome.resumed_from;
        flat.finish(stream, &outcome.best.point).map(|()| loss_history)
    }
}
