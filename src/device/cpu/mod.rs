//! The native backend. It runs each operation as it is recorded.
//!
//! Work is divided among threads by its shape alone, so results do not depend on their number. The one exception is
//! [`async_steps`].

mod async_steps;
mod batch_loss;
mod dense;
mod dual;
mod encoding;
mod features;
mod fused;
mod gemm;
mod gram;
mod grid;
mod margin_loss;
mod mat_t_vec;
mod mat_vec;
mod memory;
mod product;
mod rows;
mod select_columns;
mod spin;
mod steps;
mod strips;
mod update;
mod vector;
mod weighted_rows;

use std::sync::Arc;

pub(super) use dense::{ActivateFn, activate};
pub(super) use margin_loss::{
    LossDerivativesFn, MarginLossFn, loss_derivatives, margin_loss_chunk,
};
use memory::{ScratchBuffer, ScratchPool, read, write};
use rayon::prelude::*;
pub(super) use update::{ApplyRule, apply_formula, closure_rule};
pub(super) use vector::{RunMap, run_map};
use web_time::Instant;

use super::op::{Composite, Op, SelectRows};
use super::{
    AtomicCounters, Backend, Buffer, CostModel, DeviceInfo, Limits, MemoryBudget, Readback,
    Recorder, RuleKernel, Span,
};
use crate::{Error, Result};

pub(super) struct Cpu {
    info: DeviceInfo,
    counters: AtomicCounters,
    cost_model: CostModel,
}

impl Cpu {
    pub fn new(cost_model: CostModel) -> Self {
        let threads = rayon::current_num_threads();
        let plural = if threads == 1 { "" } else { "s" };
        let name = format!("CPU backend ({threads} thread{plural}, {})", arithmetic());
        Self {
            info: DeviceInfo { name, backend: "cpu", software: false },
            counters: AtomicCounters::default(),
            cost_model,
        }
    }
}

/// The SIMD width, which decides how sums are rounded.
pub(super) fn arithmetic() -> String {
    format!("{}-bit SIMD", 32 * pulp::Arch::new().dispatch(LaneCount))
}

/// Asks how many `f32`s the chosen instruction set works on.
struct LaneCount;

impl pulp::WithSimd for LaneCount {
    type Output = usize;

    fn with_simd<S: pulp::Simd>(self, _: S) -> usize {
        // Without explicit SIMD the compiler still has SSE2 or NEON.
        S::F32_LANES.max(4)
    }
}

/// Runs `work`, an `#[inline(always)]` closure, compiled for the best instruction set at hand.
#[inline(always)]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        Limits {
            max_binding_words: usize::MAX / 8,
            work_per_submit: 1 << 32,
            is_queued: false,
            is_unified: true,
            packs_factors: false,
            max_fused_parts: 32,
            min_fused_rows: 64,
            cost_model: self.cost_model,
        }
    }

    fn counters(&self) -> &AtomicCounters {
        &self.counters
    }

    fn alloc(&self, len: usize) -> Result<Buffer> {
        self.counters.count_allocation(len);
        memory::alloc(len)
    }

    fn check_rule(&self, rule: &RuleKernel) -> Result<()> {
        let reason =
            "it has only WGSL, and the CPU backend needs the function given to CustomRule::cpu";
        rule.apply.as_ref().map(drop).ok_or_else(|| Error::setting("rule", reason))
    }

    fn recorder(self: Arc<Self>, _: &Arc<MemoryBudget>) -> Box<dyn Recorder> {
        Box::new(CpuRecorder {
            cpu: self,
            scratch: ScratchBuffer::default(),
            scratch_pool: ScratchPool::default(),
            timings: None,
        })
    }
}

struct CpuRecorder {
    cpu: Arc<Cpu>,
    scratch: ScratchBuffer,
    scratch_pool: ScratchPool,
    /// Each operation's name and seconds, while profiling.
    timings: Option<Vec<(String, f64)>>,
}

impl Recorder for CpuRecorder {
    fn record(&mut self, op: Op<'_, '_>) -> Result<()> {
        let is_dispatch = !matches!(op, Op::Clear(_) | Op::Copy { .. });
        self.cpu.counters.dispatches.add(usize::from(is_dispatch));
        let timed = self.timings.is_some().then(|| (op.name(), Instant::now()));
        match op {
            Op::Clear(span) => write(span.buffer)[span.range()].fill(0.0),
            Op::Copy { from, to } => {
                copy(&read(from.buffer)[from.range()], &mut write(to.buffer)[to.range()]);
            }
            Op::Drain { from, to } => {
                let (mut source, mut target) = (write(from.buffer), write(to.buffer));
                for (from, to) in source[from.range()].iter_mut().zip(&mut target[to.range()]) {
                    *to += std::mem::take(from);
                }
            }
            Op::SelectRows(op) => select_rows(&op),
            Op::Forward(op) => dense::forward(&op, &mut self.scratch)?,
            Op::LossHessianProduct(op) => batch_loss::loss_hessian_product(&op),
            Op::Loss(op) => batch_loss::loss(&op),
            Op::InputGradient(op) => dense::input_gradient(&op),
            Op::WeightGradient(op) => dense::weight_gradient(&op),
            Op::Fused(op) => fused::fused(&op, &mut self.scratch)?,
            Op::FusedInference(op) => fused::inference(&op, &self.scratch_pool)?,
            Op::StoreOutputs(op) => dense::store_outputs(&op),
            Op::Encode(op) => encoding::encode(&op, &mut self.scratch)?,
            Op::EncodingInputGradient(op) => encoding::input_gradient(&op, &mut self.scratch)?,
            Op::GridGradient(op) => grid::gradient(&op, &mut self.scratch)?,
            Op::GridUpdate(op) => grid::update(&op),
            Op::Update(op) => update::update(op, &self.scratch_pool)?,
            Op::MatVec(op) => mat_vec::mat_vec(&op),
            Op::MatTVec(op) if op.gram => gram::gram(&op, &mut self.scratch)?,
            Op::MatTVec(op) => mat_t_vec::mat_t_vec(&op, &mut self.scratch)?,
            Op::Transpose(_) => unreachable!("only a GPU keeps a copy by columns"),
            Op::SelectColumns(op) => select_columns::select_columns(&op),
            Op::DerivativeTotals(op) => dual::derivative_totals(&op),
            Op::Balance(op) => dual::balance(&op),
            Op::MarginLoss(op) => margin_loss::margin_loss(&op, &mut self.scratch)?,
            Op::Map(op) => vector::map(&op),
            Op::ScalarOp(op) => vector::scalar(&op),
            Op::Pass(op) => mat_t_vec::pass(&op, &mut self.scratch)?,
            Op::Steps(op) => steps::steps(&op),
            Op::AsyncSteps(op) => async_steps::async_steps(&op)?,
            Op::Spin(op) => spin::spin(&op),
        }
        if let Some((timings, (name, start))) = self.timings.as_mut().zip(timed) {
            timings.push((name.into(), start.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    fn start_profiling(&mut self) -> Result<()> {
        self.timings = Some(Vec::new());
        Ok(())
    }

    fn stop_profiling(&mut self) -> Result<Vec<(String, f64)>> {
        Ok(self.timings.take().unwrap_or_default())
    }

    fn fuses(&self, op: Composite<'_>) -> bool {
        match op {
            Composite::Pass(_) => true,
            Composite::Steps(op) => steps::can_fuse(op),
        }
    }

    fn write_with(&mut self, to: Span<'_>, fill: &mut dyn FnMut(&mut [f32])) -> Result<()> {
        self.cpu.counters.bytes_uploaded.add(4 * to.len);
        fill(&mut write(to.buffer)[to.range()]);
        Ok(())
    }

    fn write(&mut self, to: Span<'_>, words: &[f32]) -> Result<()> {
        self.write_with(to, &mut |to| to.copy_from_slice(words))
    }

    fn submit(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, spans: &[Span<'_>]) -> Result<Readback> {
        let mut values = Vec::with_capacity(spans.iter().map(|span| span.len).sum());
        for span in spans {
            values.extend_from_slice(&read(span.buffer)[span.range()]);
        }
        self.cpu.counters.count_readback(values.len());
        Ok(Readback::new(move || Ok(values)))
    }

    fn read_into(&mut self, span: Span<'_>, to: &mut [f32]) -> Result<()> {
        copy(&read(span.buffer)[span.range()], to);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

fn copy(from: &[f32], to: &mut [f32]) {
    const CHUNK_LEN: usize = 1 << 20;
    if to.len() <= CHUNK_LEN {
        return to.copy_from_slice(from);
    }
    let chunks = to.par_chunks_mut(CHUNK_LEN).zip(from.par_chunks(CHUNK_LEN));
    chunks.for_each(|(to, from)| to.copy_from_slice(from));
}

fn select_rows(op: &SelectRows<'_>) {
    let (from, mut to) = (read(op.from.buffer), write(op.to.buffer));
    let from: &[u16] = bytemuck::cast_slice(&from[op.from.range()]);
    let to: &mut [u16] = bytemuck::cast_slice_mut(&mut to[op.to.range()]);
    let listed = op.rows.map(|rows| (read(rows.buffer), rows));
    let rows = listed.as_ref().map(|(buffer, rows)| buffer.indices(*rows));
    let first_row = op.to_values.start / op.width;
    for (to, at) in to.chunks_mut(op.halves).zip(op.to_values.clone()) {
        let row = rows.map_or(at / op.width, |rows| rows[at / op.width - first_row] as usize);
        let index = row * op.width + at % op.width;
        if op.from_values.contains(&index) {
            to.copy_from_slice(&from[(index - op.from_values.start) * op.halves..][..op.halves]);
        }
    }
}
