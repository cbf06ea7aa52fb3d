//! The device interface: opaque buffers, typed operations on them, and a stream that runs those in order.
//!
//! Everything above this module is written once. Below it, `cpu` runs an operation as it is recorded, while `kernels`
//! lowers it to shader launches that `gpu` hands to wgpu.

// Much of the interface serves only the GPU backend.
#![cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code, unused_imports))]

mod budget;
mod buffer;
mod counters;
mod cpu;
mod csr;
mod custom_rule;
mod dtype;
#[macro_use]
mod formula;
#[macro_use]
mod operands;

mod cost_model;
mod host;
mod info;
mod kernels;
pub(crate) mod math;
mod memory_plan;
pub(crate) mod op;
mod open;
mod paging;
mod readback;
mod solver_formula;
mod stream;
pub(crate) mod tuning;
#[cfg(feature = "wgpu-30")]
pub(crate) mod wgpu30;
#[cfg(feature = "wgpu-31")]
pub(crate) mod wgpu31;

use std::sync::Arc;

pub(crate) use budget::{MemoryBudget, PeakMemory};
pub(crate) use buffer::{Buffer, Matrix, Span, Stagger, padded};
pub(crate) use cost_model::CostModel;
pub(crate) use counters::AtomicCounters;
pub use counters::Counters;
pub(crate) use cpu::vectorized;
pub(crate) use csr::Csr;
pub use dtype::DType;
pub(crate) use formula::*;
pub(crate) use host::{DenseMatrix, HostMatrix, HostRows, SharedValues, Standardizer};
pub use info::DeviceInfo;
pub(crate) use kernels::{Tiles, TunableParameter};
pub(crate) use memory_plan::MemoryFootprint;
pub(crate) use open::RequestedLimits;
pub(crate) use operands::*;
pub(crate) use paging::Paging;
pub(crate) use readback::{Background, Readback};
pub(crate) use solver_formula::*;
pub(crate) use stream::{Recorder, Stream};

use crate::Result;

/// The 32-bit words in the largest storage binding that every wgpu device offers: 128 MiB.
pub(crate) const PORTABLE_BINDING_WORDS: usize = 1 << 25;

/// Where the work runs: a GPU through wgpu, or the native CPU backend.
///
/// A clone is another handle on the same device.
#[derive(Clone)]
pub struct Device {
    backend: Arc<dyn Backend>,
    budget: Arc<MemoryBudget>,
    /// The memory budget that jobs plan for, in 32-bit words.
    budget_words: Option<usize>,
    /// Whether this handle is for a second attempt at a job that ran out of memory.
    has_run_out: bool,
}

/// The properties of a device that the layers above plan their work by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The most 32-bit words in one buffer, so that a kernel can bind all of it.
    pub max_binding_words: usize,
    /// The arithmetic, in floating-point operations, worth one submit.
    pub work_per_submit: u64,
    /// Whether work is queued and runs while the host goes on. It then pays to fuse dispatches.
    pub is_queued: bool,
    /// Whether its buffers come out of the host's memory, where running out ends the process.
    pub is_unified: bool,
    /// Whether a product in `f16` packs its factors into its scratch.
    pub packs_factors: bool,
    /// The most parts that a network's fused pass is worth cutting into.
    pub max_fused_parts: usize,
    /// The fewest rows in one part of a fused pass.
    pub min_fused_rows: usize,
    pub cost_model: CostModel,
}

/// What a backend provides. Lengths are in 32-bit words.
pub(crate) trait Backend: Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn limits(&self) -> Limits;
    fn counters(&self) -> &AtomicCounters;
    /// A buffer of zeros.
    fn alloc(&self, len: usize) -> Result<Buffer>;
    /// A new recorder. Its own device buffers count against `budget`.
    fn recorder(self: Arc<Self>, budget: &Arc<MemoryBudget>) -> Box<dyn Recorder>;

    /// Fails if the backend cannot run a rule, which may be the caller's own.
    fn check_rule(&self, _rule: &RuleKernel) -> Result<()> {
        Ok(())
    }

    /// The tile sizes that a GPU uses.
    fn tiles(&self) -> Option<Tiles> {
        None
    }

    /// The tile sizes of the GPU's class, ignoring any that a tuning sweep has found.
    fn default_tiles(&self) -> Option<Tiles> {
        None
    }

    /// The same GPU with other tile sizes.
    fn with_tiles(&self, _tiles: Tiles) -> Option<Device> {
        None
    }

    /// Pairs of a topic and a fact about the device, for a bug report.
    fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(Vec::new())
    }
}

impl Device {
    /// The native CPU backend. It uses rayon's global pool, which `RAYON_NUM_THREADS` sizes.
    pub fn cpu() -> Self {
        Self::new(cpu::Cpu::new(CostModel::CPU))
    }

    pub(crate) fn check_rule(&self, rule: &RuleKernel) -> Result<()> {
        self.backend.check_rule(rule)
    }

    /// The device's name and kind.
    pub fn info(&self) -> &DeviceInfo {
        self.backend.info()
    }

    /// The work done through this device and its clones since it was opened.
    pub fn counters(&self) -> Counters {
        self.backend.counters().snapshot()
    }

    pub(crate) fn new(backend: impl Backend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
            budget: Arc::default(),
            budget_words: None,
            has_run_out: false,
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        self.backend.limits()
    }

    pub(crate) fn tiles(&self) -> Option<Tiles> {
        self.backend.tiles()
    }

    pub(crate) fn default_tiles(&self) -> Option<Tiles> {
        self.backend.default_tiles()
    }

    /// The same device with other tile sizes, which the CPU backend ignores.
    pub(crate) fn with_tiles(&self, tiles: Tiles) -> Self {
        let backend =
            self.backend.with_tiles(tiles).map_or(self.backend.clone(), |other| other.backend);
        Self { backend, ..self.clone() }
    }

    /// A CPU backend with this device's cost model, so that solvers make the same choices on both.
    pub(crate) fn cpu_twin(&self) -> Self {
        Self::new(cpu::Cpu::new(self.limits().cost_model))
    }

    pub(crate) fn facts(&self) -> Result<Vec<(&'static str, String)>> {
        self.backend.facts()
    }

    /// Describes how the device rounds: equal descriptions mean equal bits. The CPU's thread count has no effect.
    pub(crate) fn arithmetic(&self) -> String {
        let describe_gpu =
            |tiles| format!("{} with the tiles {:?}", self.info(), tuning::tuned_values(tiles));
        self.tiles().map_or_else(cpu::arithmetic, describe_gpu)
    }

    /// See [`Limits::is_unified`].
    pub(crate) fn shares_host_memory(&self) -> bool {
        self.limits().is_unified
    }

    /// A buffer of `len` zero words.
    pub(crate) fn alloc(&self, len: usize) -> Result<Buffer> {
        let max_len = self.limits().max_binding_words;
        if len > max_len {
            return Err(crate::Error::Limit(format!(
                "an array of {len} values is past the {max_len} that {} can bind",
                self.info().name()
            )));
        }
        let reservation = self.budget.reserve(len)?;
        self.backend.alloc(len).map(|buffer| buffer.with_reservation(reservation))
    }

    /// A buffer of these 32-bit values.
    pub(crate) fn upload<T: bytemuck::Pod>(
        &self,
        stream: &mut Stream,
        values: &[T],
    ) -> Result<Buffer> {
        let len = size_of_val(values) / 4;
        let buffer = self.alloc(len)?;
        stream.write(buffer.span(0..len), values).map(|()| buffer)
    }

    /// Uploads rows for [`op::Gather`], which is the only use of the result. The CPU backend reads them in place, and
    /// so never pages them.
    pub(crate) fn upload_rows(
        &self,
        stream: &mut Stream,
        rows: HostRows,
        paging: Option<Paging>,
    ) -> Result<Buffer> {
        let (count, stride) = (rows.rows.len(), padded(rows.matrix.columns()));
        match paging {
            _ if self.info().is_cpu() => Ok(Buffer::new(0, rows)),
            _ if count == 0 => self.alloc(0),
            Some(paging) => {
                Ok(paging.paged_buffer(count * stride, move |to| rows.fill(0, stride, false, to)))
            }
            None => {
                let buffer = self.alloc(count * stride)?;
                stream
                    .write_rows(&buffer, stride, |first, to| rows.fill(first, stride, false, to))?;
                Ok(buffer)
            }
        }
    }

    pub(crate) fn stream(&self) -> Stream {
        Stream::new(self.backend.clone().recorder(&self.budget), self.clone())
    }

    /// Starts tracking the peak memory of the device's buffers.
    pub(crate) fn watch_peak(&self) -> PeakMemory {
        self.budget.watch_peak()
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Device").field(self.info()).finish()
    }
}
