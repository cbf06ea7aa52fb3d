//! The loop of the solvers that stop by themselves: a round of work, then a check.

use std::ops::ControlFlow;

use super::report::Started;
use crate::device::{Buffer, Stream};
use crate::models::{Check, Judged};
use crate::{Error, Residuals, Result};

/// The most times that a step is halved.
const MAX_CUTS: u32 = 60;

/// An algorithm for problems of type `P`.
pub(crate) trait Method<P>: Send + Sync {
    /// The fewest passes that a round takes.
    fn cost(&self) -> usize {
        1
    }

    /// The checks with no new low of objective or gap after which a method that searches for its
    /// steps has met rounding.
    fn patience(&self) -> usize {
        30
    }

    /// Records the work between two checks, and stops short once `cap` passes are spent.
    fn round(&mut self, problem: &mut P, stream: &mut Stream, cap: usize) -> Result<()>;

    /// Its present answer.
    fn point(&self) -> &Buffer;

    /// The dual variables that go with that, if it keeps any.
    fn dual(&self, _problem: &P) -> Option<Buffer> {
        None
    }

    /// Sees a check that did not end the run.
    fn review(&mut self, _problem: &mut P, _stream: &mut Stream, _check: &Check) -> Result<()> {
        Ok(())
    }

    /// What going back to an earlier round must restore.
    fn state(&self, _problem: &P) -> Vec<Buffer> {
        Vec::new()
    }

    /// Halves the step, after going back.
    fn cut(&mut self, _problem: &P) -> Result<()> {
        Ok(())
    }
}

/// What is done about a rising objective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guard {
    /// The method searches for its own steps, and so ends when it stops gaining.
    Descent,
    /// At twice the starting objective, go back to the best round and halve the step.
    Cut,
    /// The step is the caller's: fail at a thousand times, or at an end that is twice with no gain.
    Fail,
}

pub(crate) struct Plan {
    pub tolerance: f64,
    pub cap: usize,
    pub guard: Guard,
}

/// A solver's state at one of its checks.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Round {
    pub(crate) epochs: usize,
    pub(crate) steps: u64,
    seconds: f64,
    objective: f64,
    gap: Option<f64>,
    #[serde(flatten)]
    pub(crate) residuals: Option<Residuals>,
}

impl Round {
    /// The passes over the data so far, leaving out checks and set-up.
    pub fn epochs(&self) -> usize {
        self.epochs
    }

    /// The time since the run began.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// The objective here. It may be NaN in a round that is then rolled back.
    pub fn objective(&self) -> f64 {
        self.objective
    }

    /// The relative duality gap here, if the problem has one.
    pub fn gap(&self) -> Option<f64> {
        self.gap
    }

    /// The residuals here, if the solver splits its penalty.
    pub fn residuals(&self) -> Option<Residuals> {
        self.residuals
    }
}

pub(crate) struct Outcome {
    /// The point that met the tolerance, or else the lowest.
    pub best: Check,
    pub converged: bool,
    pub capped: bool,
    /// The start, then each round.
    pub rounds: Vec<Round>,
}

pub(crate) type Watcher<'a> = &'a mut dyn FnMut(&Round) -> ControlFlow<()>;

/// Copies of a method's state at its best round.
struct Fallback(Vec<Buffer>);

impl Fallback {
    fn save(&self, stream: &mut Stream, state: &[Buffer]) -> Result<()> {
        state.iter().zip(&self.0).try_for_each(|(live, kept)| stream.copy(live, kept))
    }

    fn restore(&self, stream: &mut Stream, state: &[Buffer]) -> Result<()> {
        state.iter().zip(&self.0).try_for_each(|(live, kept)| stream.copy(kept, live))
    }
}

impl Plan {
    /// The answer of a run that has not converged: a snapped point, if that is about as good.
    fn settle_for(
        &self,
        problem: &mut impl Judged,
        stream: &mut Stream,
        best: Check,
        latest: Option<Check>,
    ) -> Result<Check> {
        let is_good = |snapped: &Check| match best.binding {
            true => snapped.distance <= best.distance + self.tolerance,
            false => snapped.objective <= best.objective + self.tolerance * best.objective.abs(),
        };
        let mut snaps = Vec::new();
        for check in latest.iter().chain([&best]) {
            snaps.extend(problem.snap(stream, check, is_good)?);
        }
        Ok(snaps
            .into_iter()
            .reduce(|a, b| if b.is_better_than(&a) { b } else { a })
            .unwrap_or(best))
    }

    /// Whether a check ends the run. Where the penalty is split, it must do so once it is snapped.
    fn confirm(
        &self,
        problem: &mut impl Judged,
        stream: &mut Stream,
        check: Check,
    ) -> Result<(Check, bool)> {
        let meets = |check: &Check| check.distance <= self.tolerance;
        if check.split.is_none() || !meets(&check) {
            let met = meets(&check);
            return Ok((check, met));
        }
        Ok(problem.snap(stream, &check, meets)?.map_or((check, false), |snapped| (snapped, true)))
    }

    pub fn run<P: Judged>(
        &self,
        (problem, method): (&mut P, &mut dyn Method<P>),
        stream: &mut Stream,
        started: &Started<'_>,
        watcher: Watcher<'_>,
    ) -> Result<Outcome> {
        let mut rounds = Vec::new();
        let mut enter = |problem: &mut P, check: &Check| {
            let (spent, gap) = (*problem.spent(), check.certified.then_some(check.distance));
            let round = Round {
                epochs: spent.epochs,
                steps: spent.steps,
                seconds: started.seconds(),
                objective: check.objective,
                gap,
                residuals: check.residuals,
            };
            rounds.push(round);
            watcher(&round).is_continue()
        };
        let mut best = stream.run(|stream| problem.check(stream, method.point(), None))?;
        if !best.objective.is_finite() {
            return Err(Error::Data(
                "the objective is not finite at the start: check the data's scale".into(),
            ));
        }
        let baseline = best.objective.abs().max(problem.idle().unwrap_or(0.0));
        // From a start that breaks a constraint, the objective may have to rise any amount.
        let is_feasible = !best.binding || best.residuals.is_some_and(|r| r.primal() == 0.0);
        let ceiling = match self.guard {
            _ if !is_feasible => f64::MAX,
            Guard::Descent => f64::MAX,
            Guard::Cut => 2.0 * baseline,
            Guard::Fail => 1e3 * baseline,
        };
        let state = if self.guard == Guard::Cut { method.state(problem) } else { Vec::new() };
        let fallback = Fallback(
            state
                .iter()
                .map(|live| problem.space().device.alloc(live.len()))
                .collect::<Result<_>>()?,
        );
        fallback.save(stream, &state)?;

        let (mut go_on, mut converged) = (enter(problem, &best), best.distance <= self.tolerance);
        let (mut closest, mut idle_rounds, mut cuts) = (best.distance, 0, 0);
        // The latest check, unless it is the best.
        let mut latest = None;
        while go_on
            && !converged
            && idle_rounds < method.patience()
            && problem.spent().epochs + method.cost() <= self.cap
        {
            let (check, met) = stream.run(|stream| {
                method.round(problem, stream, self.cap)?;
                let dual = method.dual(problem);
                let check = problem.check(stream, method.point(), dual.as_ref())?;
                self.confirm(problem, stream, check)
            })?;
            go_on = enter(problem, &check);
            if check.objective.is_nan() || check.objective - check.owed > ceiling {
                match self.guard {
                    Guard::Descent => break,
                    Guard::Cut if cuts < MAX_CUTS => cuts += 1,
                    _ => return Err(diverged(problem.spent().epochs, baseline, check.objective)),
                }
                fallback.restore(stream, &state)?;
                problem.forget();
                method.cut(problem)?;
                continue;
            }
            converged = met;
            let gained = check.is_better_than(&best) || check.distance < closest;
            idle_rounds = if gained || self.guard != Guard::Descent { 0 } else { idle_rounds + 1 };
            closest = closest.min(check.distance);
            if !converged {
                method.review(problem, stream, &check)?;
            }
            if converged || check.is_better_than(&best) {
                (best, latest) = (check, None);
                fallback.save(stream, &state)?;
            } else {
                latest = check.split.is_some().then_some(check);
            }
        }
        if cuts > 0 {
            log::warn!("the step was too long for this data, and was divided by {}", 1_u64 << cuts);
        }
        // A bounded loss cannot grow a thousandfold, however long the step.
        if let [start, .., last] = rounds[..]
            && self.guard == Guard::Fail
            && is_feasible
            && best.objective >= start.objective
            && last.objective - latest.as_ref().map_or(0.0, |check: &Check| check.owed)
                > 2.0 * baseline
        {
            return Err(diverged(last.epochs, baseline, last.objective));
        }
        if !converged {
            best = self.settle_for(problem, stream, best, latest)?;
            converged = best.distance <= self.tolerance;
        }
        let capped = !converged && problem.spent().epochs + method.cost() > self.cap;
        Ok(Outcome { best, converged, capped, rounds })
    }
}

fn diverged(epoch: usize, baseline: f64, objective: f64) -> Error {
    let reason = match objective.is_finite() {
        true => format!("the objective grew from about {baseline:.3e} to {objective:.3e}"),
        false => "the objective is no longer finite".into(),
    };
    Error::Diverged { epoch, reason }
}
