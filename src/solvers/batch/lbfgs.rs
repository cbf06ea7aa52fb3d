//! L-BFGS (Liu and Nocedal 1989), preconditioned by a diagonal and then, if it can be, by the Hessian.
//!
//! For the history's steps sᵢ and gradient changes yᵢ, [`TwoLoop`] finds the scalars α, β and γ of
//!
//! ```text
//! q         = gradient − Σ αᵢ·yᵢ
//! r         = preconditioner · q
//! direction = −γ·r − Σ (αᵢ − βᵢ)·sᵢ
//! ```

use super::Resumable;
use super::line_search::line_search;
use super::two_loop::{COEFFICIENTS, DOTS, TwoLoop, WITH_NEWEST};
use crate::Result;
use crate::device::op::{MatTVec, MatVec, Op, RidgeTerm, Shard, workspace};
use crate::device::{Buffer, PORTABLE_BINDING_WORDS, Span, Stream};
use crate::driver::{Method, RoundEnd};
use crate::linear::MemoryNeeds;
use crate::objective::{LineSearchBounds, Smooth};
use crate::solvers::spec::{Manual, OnGeneral, OnLinear, Penalties, SolverSpec};
use crate::storage::Checkpointer;
use crate::vector::{Combine, InverseRoot, PendingFactorization, State, VectorSpace, state};

pub(crate) static LBFGS: SolverSpec = SolverSpec {
    name: "lbfgs",
    manual: Manual {
        source: "Liu and Nocedal 1989",
        memory: "60d; d² up to 1,024 features",
        rate: "linear",
    },
    penalties: Penalties::Ridge,
    takes_log_link: true,
    streams: true,
    memory_needs: Lbfgs::MEMORY_NEEDS,
    is_compared: true,
    linear: OnLinear::FullGradient(|_, problem, stream, x| {
        problem.enable_lookahead()?;
        Ok(Box::new(Lbfgs::new(problem, stream, x)?))
    }),
    general: OnGeneral::Gradients(|_, problem, stream, x| {
        Ok(Box::new(Lbfgs::new(problem, stream, x)?))
    }),
    ..SolverSpec::DEFAULT
};

/// The margins are updated by increments, and worked out afresh after this many iterations.
const REFRESH_MARGINS_EVERY: usize = 20;
/// The Hessian is taken once the iterations have cost as much as it will, and after every doubling. So
/// it never takes much more than half of a run. Before this many, the curvature is still far off.
const MIN_HESSIAN_ITERATION: usize = 3;
/// Most searches take two trials. A search that runs out carries on in the next iteration.
const MAX_TRIALS: u32 = 6;

pub(crate) struct Lbfgs {
    x: Buffer,
    gradient: Buffer,
    last_gradient: Buffer,
    direction: Buffer,
    q: Buffer,
    r: Buffer,
    /// For a solve with `inverse_root`.
    scratch: Buffer,
    /// The history: rings with a row for each pair's s and y.
    steps: Buffer,
    gradient_changes: Buffer,
    capacity: usize,
    /// All pairs so far, including those that the rings have dropped.
    pairs: usize,
    /// Whether the last step has yet to become a pair.
    has_pending_pair: bool,
    iterations: usize,
    inverse_root: Option<InverseRoot>,
    /// The factorisation in progress, which is to replace `inverse_root`.
    next_root: Option<PendingFactorization>,
    search_bounds: LineSearchBounds,
}

impl Lbfgs {
    pub const MEMORY_NEEDS: MemoryNeeds = MemoryNeeds { vectors: 76, hessian: true };
    /// The base number of iterations in a round.
    pub const CHECK_EVERY: usize = 5;

    pub fn new(problem: &mut impl Smooth, stream: &mut Stream, x: Buffer) -> Result<Self> {
        problem.set_point(stream, &x)?;
        let space = problem.space();
        space.set_scalar(stream, workspace::STEP_SIZE, 1.0)?;
        // A long history of long vectors would cost more than the passes that it saves.
        let wanted = if space.len <= 1 << 18 { 30 } else { 10 };
        let capacity = (space.device.limits().max_binding_words.min(PORTABLE_BINDING_WORDS)
            / space.len)
            .clamp(1, wanted);
        let [gradient, last_gradient, direction, q, r, scratch] = space.vectors()?;
        Ok(Self {
            x,
            gradient,
            last_gradient,
            direction,
            q,
            r,
            scratch,
            steps: space.device.alloc(capacity * space.len)?,
            gradient_changes: space.device.alloc(capacity * space.len)?,
            capacity,
            pairs: 0,
            has_pending_pair: false,
            iterations: 0,
            inverse_root: None,
            next_root: None,
            search_bounds: problem.search_bounds(),
        })
    }

    /// Starts with this inverse of the Hessian.
    pub fn preconditioned(self, root: InverseRoot) -> Self {
        Self { inverse_root: Some(root), ..self }
    }

    /// Begins a Hessian if one is due, and takes it up once its lag is over.
    fn refresh_hessian(&mut self, problem: &mut impl Smooth, stream: &mut Stream) -> Result<()> {
        let first = problem.hessian_cost().max(MIN_HESSIAN_ITERATION);
        let is_due =
            self.iterations.is_multiple_of(first) && (self.iterations / first).is_power_of_two();
        if is_due && self.next_root.is_none() {
            self.next_root = problem.begin_inverse_hessian(stream)?;
        }
        if let Some(mut next) = self.next_root.take_if(|next| next.lag == 0) {
            self.inverse_root = next.wait(&problem.space().device, stream)?;
        }
        self.next_root.iter_mut().for_each(|next| next.lag -= 1);
        Ok(())
    }

    /// `to = M · from`, for the preconditioner M.
    fn precondition(
        &self,
        problem: &impl Smooth,
        stream: &mut Stream,
        from: Span<'_>,
        to: &Buffer,
    ) -> Result<()> {
        let Some(root) = &self.inverse_root else {
            return problem.space().multiply(stream, to, from, problem.preconditioner());
        };
        root.solve(stream, from, &self.scratch, to)
    }

    /// Turns the gradient into a direction, after entering the last step in the history.
    fn find_direction(&mut self, problem: &impl Smooth, stream: &mut Stream) -> Result<()> {
        let has_new_pair = std::mem::take(&mut self.has_pending_pair);
        self.pairs += usize::from(has_new_pair);
        let Self { q, r, .. } = &*self;
        let space = problem.space();
        let gradient = self.gradient.all();
        if self.pairs == 0 {
            self.precondition(problem, stream, gradient, r)?;
            return space.combine(stream, &self.direction, Combine::new(0.0, -1.0), r);
        }
        let count = self.pairs.min(self.capacity);
        let newest = (self.pairs - 1) % self.capacity;
        let steps = [Shard::dense(self.steps.clone(), count, space.len)];
        let changes = [Shard::dense(self.gradient_changes.clone(), count, space.len)];
        let slots = |first: usize| space.workspace.span(first..first + count);
        if has_new_pair {
            let step = row(space, &self.steps, newest);
            let change = row(space, &self.gradient_changes, newest);
            let times_step = Combine::new(0.0, 1.0).scale_x_by(workspace::TRIAL_STEP);
            space.combine(stream, step, times_step, &self.direction)?;
            space.subtract(stream, change, gradient, &self.last_gradient)?;
            self.precondition(problem, stream, change, r)?;
            space.dot(stream, change, r)?;
            stream.record(Op::MatVec(MatVec::new(&steps[0], change, slots(WITH_NEWEST))))?;
        }
        let two_loop = |second: bool| TwoLoop {
            is_second_loop: second.into(),
            pairs: count as u32,
            newest: newest as u32,
            is_new: has_new_pair.into(),
        };
        let subtract_rows =
            |rows, to| MatTVec { scale: -1.0, ..MatTVec::new(rows, slots(COEFFICIENTS), None, to) };

        stream.record(Op::MatVec(MatVec::new(&steps[0], gradient, slots(DOTS))))?;
        space.update_scalars(stream, two_loop(false))?;
        stream.record(Op::MatTVec(MatTVec {
            ridge: Some(RidgeTerm { factor: 1.0, vector: gradient }),
            ..subtract_rows(&changes, q.all())
        }))?;
        self.precondition(problem, stream, q.all(), r)?;
        stream.record(Op::MatVec(MatVec::new(&changes[0], r.all(), slots(DOTS))))?;
        space.update_scalars(stream, two_loop(true))?;
        stream.record(Op::MatTVec(subtract_rows(&steps, self.direction.all())))?;
        let minus_gamma = Combine::new(1.0, -1.0).scale_x_by(workspace::STEP_SIZE);
        space.combine(stream, &self.direction, minus_gamma, r)
    }
}

fn row<'a>(space: &VectorSpace, rows: &'a Buffer, index: usize) -> Span<'a> {
    rows.span(index * space.len..(index + 1) * space.len)
}

impl<P: Smooth> Method<P> for Lbfgs {
    fn round(
        &mut self,
        problem: &mut P,
        stream: &mut Stream,
        max_epochs: usize,
    ) -> Result<RoundEnd> {
        let length = problem.round_length(Self::CHECK_EVERY);
        for _ in self.iterations % length..length {
            if problem.work_done().epochs >= max_epochs {
                return Ok(RoundEnd::Paused);
            }
            if self.iterations > 0 && self.iterations.is_multiple_of(REFRESH_MARGINS_EVERY) {
                problem.set_point(stream, &self.x)?;
            }
            self.refresh_hessian(problem, stream)?;
            std::mem::swap(&mut self.gradient, &mut self.last_gradient);
            problem.gradient(stream, &self.x, true, &self.gradient)?;
            self.find_direction(problem, stream)?;
            let Self { x, gradient, direction, .. } = &*self;
            line_search(problem, stream, self.search_bounds, x, gradient, direction, MAX_TRIALS)?;
            self.has_pending_pair = true;
            self.iterations += 1;
        }
        Ok(RoundEnd::Complete)
    }

    fn point(&self) -> &Buffer {
        &self.x
    }

    fn state(&self, _: &P) -> State {
        state(&[("x", &self.x), ("gradient", &self.gradient), ("direction", &self.direction)], &[])
    }

    fn save_or_restore(
        &mut self,
        problem: &mut P,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("iterations", &mut self.iterations)?;
        checkpointer.value("stepped", &mut self.has_pending_pair)?;
        checkpointer.value("pairs", &mut self.pairs)?;
        let space = problem.space();
        let filled = self.pairs.min(self.capacity) * space.len;
        checkpointer.span("steps", self.steps.span(0..filled))?;
        checkpointer.span("changes", self.gradient_changes.span(0..filled))?;
        let device = &space.device;
        let width = space.len / space.classes;
        InverseRoot::save_or_restore(&mut self.inverse_root, device, width, checkpointer)?;
        checkpointer.scope("next", |checkpointer| {
            PendingFactorization::save_or_restore(&mut self.next_root, device, width, checkpointer)
        })
    }

    fn waits_for_checks(&self, _: &P) -> bool {
        false
    }

    fn dual_variables(&self, problem: &P) -> Option<Buffer> {
        problem.loss_derivatives().cloned()
    }
}

impl<P: Smooth> Resumable<P> for Lbfgs {
    /// The pairs stay, but the last step cannot be one.
    fn resume(&mut self, problem: &mut P, stream: &mut Stream) -> Result<()> {
        self.has_pending_pair = false;
        problem.set_point(stream, &self.x)
    }
}
