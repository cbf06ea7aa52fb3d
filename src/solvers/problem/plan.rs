//! Choosing the solver of a problem, and opening its checkpoints.

use super::Problem;
use crate::linear::ProblemData;
use crate::solvers::admm::consensus::CONSENSUS_ADMM;
use crate::solvers::auto::{AUTO, AutoChoice};
use crate::solvers::choice::{Choice, ModelKind, Task, names_where};
use crate::storage::{Checkpoints, RunIdentity};
use crate::{Device, Error, Result, Solver};

impl Problem {
    /// Refuses a solver that cannot stream its data.
    pub(super) fn check_streams(&self, prepared: &ProblemData, solver: &Solver) -> Result<()> {
        let why =
            "needs all of the data on the device, which has too little memory; these stream it";
        if solver.spec.streams {
            Ok(())
        } else {
            Err(self.suggest_streaming(prepared, solver, why))
        }
    }

    /// An error that lists the solvers that fit, and need only some of the rows at a time.
    fn suggest_streaming(&self, prepared: &ProblemData, solver: &Solver, why: &str) -> Error {
        let others =
            names_where(|other| other.spec.streams && self.resolve(prepared, other).is_ok());
        Error::setting("solver", format!("{} {why}: {others}", solver.name))
    }

    /// Checks that the solver fits the problem. `auto` becomes its default, which depends on no device.
    pub(super) fn resolve(&self, prepared: &ProblemData, solver: &Solver) -> Result<Choice> {
        let (features, classes) = (self.data.features(), prepared.classes());
        let penalty = self.penalty_for(prepared);
        self.check_needs_no_offsets(prepared, &penalty)?;
        let mut task = Task::new(prepared.loss.kind, &penalty, &self.structure, features, classes)?;
        if let Some(start) = self.start_for(prepared) {
            start.weights.check_widths(&[features, classes], !start.linear)?;
            prepared.data.check_matches_start(start.labels.as_deref(), &start.schema)?;
        }
        let is_distributed = !self.data.ranks().is_single_rank();
        task.is_distributed = is_distributed;
        let choice = task.choose(solver, ModelKind::Linear)?;
        if is_distributed && solver.importance {
            return Err(Error::setting("importance sampling", "it needs all rows in one process"));
        }
        if is_distributed && !choice.solver.spec.streams {
            let why = "needs all rows in one process; these take several ranks";
            return Err(self.suggest_streaming(prepared, &choice.solver, why));
        }
        (choice.solver.spec.check_size)(&choice.solver, prepared, &choice.penalty).map(|()| choice)
    }

    /// Chooses the solver, and opens its checkpoints. What `auto` takes may depend on the device, so a run that
    /// another device began goes on with the solver that it had there.
    pub(super) fn plan(
        &self,
        device: &Device,
        prepared: &ProblemData,
        solver: &Solver,
        may_stream: bool,
    ) -> Result<(Choice, Checkpoints)> {
        let choice = self.resolve(prepared, solver)?;
        let candidates = if *solver.spec == AUTO {
            let is_warm_start = self.start.is_some();
            AutoChoice { device, data: &self.data, prepared, may_stream, is_warm_start }
                .candidates(&choice, |other| self.resolve(prepared, other))?
        } else {
            vec![choice]
        };
        let mut opened = candidates.into_iter().map(|choice| {
            let checkpoints = self.open_checkpoints(device, prepared, &choice.solver)?;
            Ok((choice, checkpoints))
        });
        let best = opened.next().expect("there is a candidate");
        best.or_else(|error| opened.find_map(Result::ok).ok_or(error))
    }

    fn open_checkpoints(
        &self,
        device: &Device,
        prepared: &ProblemData,
        solver: &Solver,
    ) -> Result<Checkpoints> {
        solver.checkpoints.open(device, self.data.ranks(), |identity: &mut RunIdentity| {
            identity.add("model", "linear");
            prepared.data.identify(identity)?;
            identity.add("loss", prepared.loss.kind).add("intercept", self.intercept);
            prepared.loss.identify_parameter(identity);
            if let Some(offsets) = &prepared.score_offsets {
                let total = self.data.ranks().sum_scalar(
                    self.data.row_indices.iter().map(|&row| offsets[row as usize]).sum(),
                )?;
                identity.add_optional("offset", self.offset).add("sum of offsets", total as f32);
            }
            identity.add_flag("standardizing", self.standardize);
            let weights = &prepared.class_weights;
            if weights.iter().any(|&weight| weight != 1.0) {
                identity.add_digest("class weights", |digest| _ = digest.update(weights));
            }
            self.penalty_for(prepared).identify("", identity);
            self.structure.identify(identity);
            self.start.iter().for_each(|model| model.weights.identify_as_start(identity));
            solver.identify(identity);
            let default = solver.spec.samplings().first();
            identity
                .add_optional("sampling", solver.sampling.filter(|given| Some(given) != default));
            identity.add_optional("batch", solver.batch).add("seed", solver.seed.unwrap_or(0));
            identity.add_optional(
                "ranks",
                (*solver.spec == CONSENSUS_ADMM).then(|| self.data.ranks().count()),
            );
            Ok(())
        })
    }
}
