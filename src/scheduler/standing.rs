//! Where a solver's run stands: its best point, and the way back to it.

use super::report::Started;
use super::{Ending, Guard, Method, Plan, Round};
use crate::device::{Buffer, Stream};
use crate::models::{Check, Judged};
use crate::storage::Keeper;
use crate::{Error, Result};

/// The most times that a step is halved.
pub(super) const MAX_CUTS: usize = 60;

pub(super) struct Standing {
    pub best: Check,
    /// The latest check of a split penalty, unless it is the best.
    pub latest: Option<Check>,
    pub rounds: Vec<Round>,
    /// How a round ended whose check is yet to come.
    pub unchecked: Option<Ending>,
    /// The objective that a rise is measured against.
    pub baseline: f64,
    /// From a start that breaks a constraint, the objective may have to rise any amount.
    pub is_feasible: bool,
    pub idle_rounds: usize,
    pub cuts: usize,
    /// The least distance so far.
    closest: f64,
    cap: usize,
    /// Where the guard cuts: the method's state, and copies of it at the best round.
    fallback: Vec<(&'static str, [Buffer; 2])>,
    /// Where rounds also run ahead of their checks: copies of that state at the round being checked.
    staged: Vec<Buffer>,
    /// How a round ended that was recorded before the check of the last one was finished.
    pub ahead: Option<Ending>,
}

impl Standing {
    /// Checks the starting point. If it `may_run_ahead`, the first round is recorded meanwhile.
    pub fn start<P: Judged>(
        plan: &Plan,
        (problem, method): (&mut P, &mut dyn Method<P>),
        stream: &mut Stream,
        started: &Started<'_>,
        may_run_ahead: bool,
    ) -> Result<Self> {
        let (mut fallback, mut staged) = (Vec::new(), Vec::new());
        let overlaps = problem.overlaps_host() && !method.needs_checks(problem);
        for (name, live) in method.state(problem).into_iter().filter(|_| plan.guard == Guard::Cut) {
            let alloc = || problem.space().device.alloc(live.len());
            let kept = alloc()?;
            staged.extend(overlaps.then(alloc).transpose()?);
            stream.copy(&live, &kept)?;
            fallback.push((name, [live, kept]));
        }
        let (spent, runs_ahead) =
            (*problem.spent(), may_run_ahead && plan.can_run_ahead(problem, method));
        let (best, ahead) = stream.run(|stream| -> Result<_> {
            let pending = problem.begin_check(stream, method.point(), None)?;
            let ahead = runs_ahead.then(|| plan.run_ahead(problem, method, stream)).transpose()?;
            Ok((problem.finish_check(pending)?, ahead))
        })?;
        if !best.objective.is_finite() {
            return Err(Error::Data(
                "the objective is not finite at the start: check the data's scale".into(),
            ));
        }
        Ok(Self {
            latest: None,
            rounds: vec![Round::new(spent, started.seconds(), &best)],
            unchecked: None,
            baseline: best.objective.abs().max(problem.idle().unwrap_or(0.0)),
            is_feasible: !best.binding || best.residuals.is_some_and(|r| r.primal() == 0.0),
            idle_rounds: 0,
            cuts: 0,
            closest: best.distance,
            cap: plan.cap,
            fallback,
            staged,
            ahead,
            best,
        })
    }

    /// Whether the check that is due will probably neither fail nor end the run, so that a round recorded
    /// meanwhile is not wasted.
    pub fn is_steady(&self, plan: &Plan) -> bool {
        let [.., before, last] = self.rounds[..] else { return plan.guard != Guard::Cut };
        let next_gap =
            before.gap().zip(last.gap()).map(|(before, last)| last * (last / before).min(1.0));
        (plan.guard != Guard::Cut || last.objective() <= 2.0 * self.baseline)
            && next_gap.is_none_or(|gap| gap > plan.tolerance)
    }

    /// Copies the state that is being checked, before a round ahead changes it.
    pub fn stage(&self, stream: &mut Stream) -> Result<()> {
        let mut pairs = self.fallback.iter().zip(&self.staged);
        pairs.try_for_each(|((_, [live, _]), staged)| stream.copy(live, staged))
    }

    pub fn has_failed(&self, guard: Guard, check: &Check) -> bool {
        let ceiling = match guard {
            _ if !self.is_feasible => f64::MAX,
            Guard::Descent => f64::MAX,
            Guard::Cut => 2.0 * self.baseline,
            Guard::Fail => 1e3 * self.baseline,
        };
        check.objective.is_nan() || check.objective - check.owed > ceiling
    }

    /// Enters a check that has not failed.
    pub fn advance(
        &mut self,
        guard: Guard,
        check: Check,
        converged: bool,
        stream: &mut Stream,
    ) -> Result<()> {
        let is_better = check.is_better_than(&self.best);
        let is_idle = guard == Guard::Descent && !(is_better || check.distance < self.closest);
        self.idle_rounds = if is_idle { self.idle_rounds + 1 } else { 0 };
        self.closest = self.closest.min(check.distance);
        if !(converged || is_better) {
            self.latest = check.split.is_some().then_some(check);
            return Ok(());
        }
        (self.best, self.latest) = (check, None);
        self.fallback.iter().enumerate().try_for_each(|(index, (_, [live, kept]))| {
            stream.copy(if self.ahead.is_some() { &self.staged[index] } else { live }, kept)
        })
    }

    /// Returns the method's state to that of the best round, for a cut of its step. Any round ahead is lost,
    /// and still counts as spent.
    pub fn go_back(&mut self, stream: &mut Stream) -> Result<()> {
        (self.cuts, self.ahead) = (self.cuts + 1, None);
        self.fallback.iter().try_for_each(|(_, [live, kept])| stream.copy(kept, live))
    }

    /// The whole run: the problem, the method and this.
    pub fn keep<P: Judged>(
        &mut self,
        problem: &mut P,
        method: &mut dyn Method<P>,
        keeper: &mut Keeper<'_>,
    ) -> Result<()> {
        keeper.within("problem", |keeper| problem.keep(keeper))?;
        keeper.within("method", |keeper| {
            method.keep(problem, keeper)?;
            method.state(problem).iter().try_for_each(|(name, live)| keeper.buffer(name, live))
        })?;
        keeper.within("fallback", |keeper| {
            self.fallback.iter().try_for_each(|(name, [_, kept])| keeper.buffer(name, kept))
        })?;
        self.keep_checks(keeper)?;
        let mut paused = self.unchecked.map(|ending| ending == Ending::Paused);
        keeper.value("unchecked_is_paused", &mut paused)?;
        self.unchecked = paused.map(|paused| if paused { Ending::Paused } else { Ending::Whole });
        keeper.value("rounds", &mut self.rounds)?;
        keeper.require("rounds", !self.rounds.is_empty())?;
        keeper.value("baseline", &mut self.baseline)?;
        keeper.value("is_feasible", &mut self.is_feasible)?;
        keeper.value("closest", &mut self.closest)?;
        keeper.value("idle_rounds", &mut self.idle_rounds)?;
        keeper.value("cuts", &mut self.cuts)?;
        keeper.require("cuts", self.cuts <= MAX_CUTS)?;
        // A line search may pass the cap that it ran under.
        let (mut saved_cap, done) = (self.cap, problem.spent().epochs);
        keeper.value("cap", &mut saved_cap)?;
        super::check_not_past(keeper, done.min(saved_cap), self.cap)
    }

    fn keep_checks(&mut self, keeper: &mut Keeper<'_>) -> Result<()> {
        let mut has_latest = self.latest.is_some();
        keeper.within("best", |keeper| self.best.keep(keeper))?;
        keeper.value("has_latest", &mut has_latest)?;
        if !has_latest {
            return Ok(());
        }
        let latest = self.latest.get_or_insert_with(|| self.best.clone());
        keeper.within("latest", |keeper| latest.keep(keeper))
    }
}
