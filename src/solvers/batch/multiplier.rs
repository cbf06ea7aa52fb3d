//! The method of multipliers (Hestenes 1969; Rockafellar 1976), for a loss with a corner and for a split penalty.
//!
//! An inner method minimises a smoothed form of each, which is shifted by the multipliers. They are
//! updated whenever they, and not the inner method, account for most of the gap. Beside huge values the inner method's part
//! is mostly rounding and never falls, so they are also updated once that method has stopped moving.

use super::fista::Fista;
use super::{Lbfgs, Resumable};
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::LinearObjective;
use crate::objective::{Certifiable, Certificate};
use crate::solvers::spec::{Manual, OnLinear, Penalties, SolverOption, SolverSpec};
use crate::splitting::Coupling;
use crate::storage::Checkpointer;
use crate::vector::State;

pub(crate) static MULTIPLIER: SolverSpec = SolverSpec {
    name: "multiplier",
    manual: Manual {
        source: "Hestenes 1969; Rockafellar 1976",
        memory: "as `lbfgs`",
        rate: "linear in its outer steps",
    },
    takes_any_loss: true,
    penalties: Penalties::SimpleOrNorms,
    options: &[SolverOption::Rho],
    takes_log_link: true,
    streams: true,
    memory_needs: Lbfgs::MEMORY_NEEDS,
    is_compared: true,
    linear: OnLinear::FullGradient(|job, problem, stream, x| {
        Ok(Box::new(Multiplier::new(problem, stream, x, job.solver.rho)?))
    }),
    ..SolverSpec::DEFAULT
};

/// Updates that come within this many passes of each other show that less smoothing is affordable.
const QUICK_UPDATE_EPOCHS: usize = 20;
/// The smallest γ, and the smallest default ρ over ρ.
const MIN_SMOOTHING: f64 = 1e-5;
/// The inner method has stopped when a round changes the objective by this fraction of the multipliers' gap.
const STALL_FRACTION: f64 = 1e-4;

struct Multiplier<'a> {
    inner: Box<dyn Resumable<LinearObjective<'a>> + 'a>,
    /// The width over which the loss's corner is rounded, as a fraction of the first.
    gamma: f64,
    /// The epoch of the multipliers' last update.
    last_update: usize,
    /// The objective at the latest check.
    objective: f64,
}

impl<'a> Multiplier<'a> {
    fn new(
        problem: &mut LinearObjective<'a>,
        stream: &mut Stream,
        x: Buffer,
        rho: Option<f64>,
    ) -> Result<Self> {
        let trace = problem.hessian_trace();
        if let Some(coupling) = problem.coupling_mut() {
            coupling.init_rho_from_trace(trace, rho);
        }
        problem.add_augmented_term(true)?;
        update_multipliers(problem, stream, 1.0)?;
        let inner: Box<dyn Resumable<_>> = match problem.penalty.is_bounded() {
            true => Box::new(Fista::new(problem, stream, x, true)?),
            false => Box::new(Lbfgs::new(problem, stream, x)?),
        };
        Ok(Self { inner, gamma: 1.0, last_update: 0, objective: f64::MAX })
    }

    /// A ρ that starts above the default would put off the first update for long, so until then it falls at each check.
    fn lower_first_rho(
        &mut self,
        problem: &mut LinearObjective<'a>,
        stream: &mut Stream,
    ) -> Result<()> {
        let Some(coupling) = problem.coupling_mut() else { return Ok(()) };
        if self.last_update == 0 && coupling.rho() > coupling.default_rho {
            coupling.set_rho(stream, (coupling.rho() / 10.0).max(coupling.default_rho))?;
            problem.update_preconditioner(stream)?;
            self.inner.resume(problem, stream)?;
        }
        Ok(())
    }
}

impl<'a> Method<LinearObjective<'a>> for Multiplier<'a> {
    /// The objective does not fall steadily, since the inner method minimises another.
    fn patience(&self) -> usize {
        10 * self.inner.patience()
    }

    fn round(
        &mut self,
        problem: &mut LinearObjective<'a>,
        stream: &mut Stream,
        max_epochs: usize,
    ) -> Result<RoundEnd> {
        self.inner.round(problem, stream, max_epochs)
    }

    fn point(&self) -> &Buffer {
        self.inner.point()
    }

    fn state(&self, problem: &LinearObjective<'a>) -> State {
        let mut all = self.inner.state(problem);
        all.extend(problem.coupling().into_iter().flat_map(Coupling::state));
        all
    }

    fn save_or_restore(
        &mut self,
        problem: &mut LinearObjective<'a>,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("gamma", &mut self.gamma)?;
        checkpointer.value("last_update", &mut self.last_update)?;
        checkpointer.require("last_update", self.last_update <= problem.work_done().epochs)?;
        if checkpointer.has_optional("objective", true) {
            checkpointer.value("objective", &mut self.objective)?;
        }
        self.inner.save_or_restore(problem, checkpointer)
    }

    fn dual_variables(&self, problem: &LinearObjective<'a>) -> Option<Buffer> {
        self.inner.dual_variables(problem)
    }

    fn after_check(
        &mut self,
        problem: &mut LinearObjective<'a>,
        stream: &mut Stream,
        check: &Certificate,
    ) -> Result<()> {
        let change =
            (std::mem::replace(&mut self.objective, check.objective) - check.objective).abs();
        if check.optimality > 2.0 * check.multiplier_gap
            && change >= STALL_FRACTION * check.multiplier_gap * check.objective
        {
            return self.lower_first_rho(problem, stream);
        }
        let now = problem.work_done().epochs;
        if now - std::mem::replace(&mut self.last_update, now) <= QUICK_UPDATE_EPOCHS {
            self.gamma = (self.gamma / 2.0).max(MIN_SMOOTHING);
            if let Some(coupling) = problem.coupling_mut() {
                let rho = (2.0 * coupling.rho()).min(coupling.default_rho / MIN_SMOOTHING);
                coupling.set_rho(stream, rho)?;
            }
        }
        update_multipliers(problem, stream, self.gamma)?;
        self.inner.resume(problem, stream)
    }
}

fn update_multipliers(
    problem: &mut LinearObjective<'_>,
    stream: &mut Stream,
    gamma: f64,
) -> Result<()> {
    if !problem.design.loss.is_smooth() {
        problem.recentre_corner(stream, gamma / problem.design.smoothness)?;
    }
    problem.recentre_coupling(stream)
}
