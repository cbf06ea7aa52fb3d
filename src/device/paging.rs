//! Streams data that does not fit on the device.
//!
//! A *paged* buffer has no device memory, only a function that rebuilds its contents on the host.
//! Before an operation reads one, the stream uploads it into a *slot*, one of a few reused device
//! buffers, and records the operation on the slot instead. An operation over several shards is
//! split so that it needs one at a time. Code above the device layer sees none of this.

use std::slice::from_ref;

use super::op::{
    Batches, Block, Forward, Fused, FusedInput, Gather, MatTVec, MatVec, Op, Pass, RidgeTerm,
    Shard, ShardTerms, Steps,
};
use super::{Buffer, Stream};
use crate::Result;

/// The size and the number of the slots through which data is streamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Paging {
    /// The length of a slot, and so of the longest shard, in 32-bit words.
    pub slot_words: usize,
    /// The most slots that a stream allocates.
    pub max_slots: usize,
}

/// Writes all the contents of a paged buffer.
type Fill = dyn Fn(&mut [f32]) + Send + Sync;

/// What a paged [`Buffer`] holds in place of memory.
struct Paged {
    paging: Paging,
    fill: Box<Fill>,
}

impl Paging {
    /// A paged buffer of `len` words, all of which `fill` must write. The paged buffers that one
    /// stream reads must all have the same `Paging`.
    pub fn paged_buffer(
        self,
        len: usize,
        fill: impl Fn(&mut [f32]) + Send + Sync + 'static,
    ) -> Buffer {
        assert!(len <= self.slot_words, "a shard of {len} words for slots of {}", self.slot_words);
        Buffer::new(len, Paged { paging: self, fill: Box::new(fill) })
    }
}

/// The shards that are on the device. Each stream has a separate cache, so that streams which
/// read the same data never overwrite each other's slots.
#[derive(Default)]
pub(super) struct PageCache {
    /// Ordered from the least to the most recently used.
    slots: Vec<Slot>,
    /// Scratch for the running total of a sum over shards.
    partial_sum: Option<Buffer>,
}

struct Slot {
    buffer: Buffer,
    /// The id of the paged buffer whose contents it holds.
    paged_id: u64,
}

/// Whether an operation reads a paged buffer. The shards of a matrix are either all paged or all
/// resident, so the first one decides.
pub(super) fn reads_paged_buffer(op: &Op<'_, '_>) -> bool {
    let data = match op {
        Op::Forward(Forward { gather: Some(Gather { features, .. }), .. })
        | Op::Fused(Fused { input: FusedInput::Features(features), .. }) => *features,
        Op::MatVec(op) => &op.shard.entries,
        Op::MatTVec(mat_t_vec) | Op::Pass(Pass { mat_t_vec, .. }) => &mat_t_vec.shards[0].entries,
        Op::Steps(op) => &op.batches.shards[0].entries,
        // An encoding's samples have been through `Stream::resident`.
        Op::Fused(Fused { input: FusedInput::Encoded { .. }, .. })
        | Op::FusedInference(_)
        | Op::Encode(_)
        | Op::EncodingInputGradient(_)
        | Op::GridGradient(_) => return false,
        // These three take only resident shards, and the other operations read no data.
        Op::Transpose(_)
        | Op::SelectColumns(_)
        | Op::AsyncSteps(_)
        | Op::Forward(Forward { gather: None, .. })
        | Op::Fused(Fused { input: FusedInput::Hidden { .. }, .. })
        | Op::Clear(_)
        | Op::StoreOutputs(_)
        | Op::GridUpdate(_)
        | Op::Copy { .. }
        | Op::Drain { .. }
        | Op::SelectRows(_)
        | Op::Loss(_)
        | Op::LossHessianProduct(_)
        | Op::InputGradient(_)
        | Op::WeightGradient(_)
        | Op::Update(_)
        | Op::DerivativeTotals(_)
        | Op::Balance(_)
        | Op::MarginLoss(_)
        | Op::Map(_)
        | Op::ScalarOp(_)
        | Op::Spin(_) => return false,
    };
    data.is::<Paged>()
}

impl Stream {
    /// Records an operation that reads paged buffers, as one operation for each shard.
    pub(super) fn record_paged(&mut self, op: Op<'_, '_>) -> Result<()> {
        match op {
            Op::Forward(op @ Forward { gather: Some(gather), .. }) => {
                let features = &self.page_in(gather.features)?;
                self.record(Op::Forward(Forward {
                    gather: Some(Gather { features, ..gather }),
                    ..op
                }))
            }
            Op::Fused(op @ Fused { input: FusedInput::Features(features), .. }) => {
                let features = self.page_in(features)?;
                self.record(Op::Fused(Fused { input: FusedInput::Features(&features), ..op }))
            }
            Op::MatVec(op) => {
                let shard = &self.page_in_shard(op.shard)?;
                self.record(Op::MatVec(MatVec { shard, ..op }))
            }
            Op::MatTVec(mat_t_vec) => self.sum_over_shards(mat_t_vec, |stream, mat_t_vec| {
                stream.record(Op::MatTVec(mat_t_vec))
            }),
            Op::Pass(pass) => self.sum_over_shards(pass.mat_t_vec, |stream, mat_t_vec| {
                let products = pass.products.buffer.span(mat_t_vec.coefficients.range());
                stream.record(Op::Pass(Pass { products, mat_t_vec, ..pass }))
            }),
            Op::Steps(steps) => self.step_over_shards(steps),
            _ => unreachable!("`reads_paged_buffer` accepts no other operation"),
        }
    }

    /// Computes Xᵀ·c one shard at a time. `record` records the product for a single shard.
    ///
    /// The product's ridge term adds a multiple of any vector to its output, so each shard after
    /// the first uses it to add the total so far. A kernel cannot read and write one buffer, so the
    /// totals alternate between `mat_t_vec.out` and a scratch buffer, and the last lands in `mat_t_vec.out`.
    fn sum_over_shards(
        &mut self,
        mat_t_vec: MatTVec<'_>,
        record: impl Fn(&mut Self, MatTVec<'_>) -> Result<()>,
    ) -> Result<()> {
        let shard_count = mat_t_vec.shards.len();
        let len = mat_t_vec.out.len;
        let scratch = &mut self.page_cache.partial_sum;
        if shard_count > 1 && scratch.as_ref().is_none_or(|buffer| buffer.len() < len) {
            *scratch = Some(self.device.alloc(len)?);
        }
        let scratch = scratch.clone();
        let mut ridge = mat_t_vec.ridge;
        for (index, ShardTerms { shard, coefficients, .. }) in mat_t_vec.by_shard().enumerate() {
            let shards_left = shard_count - 1 - index;
            let out = match &scratch {
                Some(scratch) if shards_left % 2 == 1 => scratch.span(0..len),
                _ => mat_t_vec.out,
            };
            let shard = self.page_in_shard(shard)?;
            record(
                self,
                MatTVec { shards: from_ref(&shard), coefficients, ridge, out, ..mat_t_vec },
            )?;
            ridge = Some(RidgeTerm { factor: 1.0, vector: out });
        }
        Ok(())
    }

    /// Records stochastic steps, as one operation for each run of steps that read the same shard.
    fn step_over_shards(&mut self, steps: Steps<'_>) -> Result<()> {
        let mut first_step = 0;
        for run in steps.shard_runs() {
            let shard = self.page_in_shard(&steps.batches.shards[run[0].shard])?;
            // The new operation has only this shard, whose index is therefore 0.
            let blocks =
                Vec::from_iter(run.iter().map(|block| Block { shard: 0, ..block.clone() }));
            let batches = Batches { shards: from_ref(&shard), ..steps.batches };
            let kernel_at = &move |step| (steps.kernel_at)(first_step + step);
            self.record(Op::Steps(Steps { batches, blocks: &blocks, kernel_at, ..steps }))?;
            first_step += run.len();
        }
        Ok(())
    }

    /// The buffer itself or, if it is paged, the slot that [`page_in`](Self::page_in) gives.
    pub(crate) fn resident(&mut self, buffer: &Buffer) -> Result<Buffer> {
        if buffer.is::<Paged>() { self.page_in(buffer) } else { Ok(buffer.clone()) }
    }

    /// A copy of a paged shard whose entries are in a slot.
    fn page_in_shard(&mut self, shard: &Shard) -> Result<Shard> {
        Ok(Shard { entries: self.page_in(&shard.entries)?, ..shard.clone() })
    }

    /// Returns a slot that holds a paged buffer's contents, and uploads them if none does. The slot
    /// may be overwritten by a later call, after the operations recorded until then.
    pub(crate) fn page_in(&mut self, paged: &Buffer) -> Result<Buffer> {
        let Paged { paging, fill } = paged.memory();
        let slots = &mut self.page_cache.slots;
        let buffer = match slots.iter().rposition(|slot| slot.paged_id == paged.id()) {
            Some(index) => slots.remove(index).buffer,
            None => {
                let buffer = self.take_slot(*paging)?;
                self.write_shard(buffer.span(0..paged.len()), fill)?;
                buffer
            }
        };
        self.page_cache.slots.push(Slot { buffer: buffer.clone(), paged_id: paged.id() });
        Ok(buffer)
    }

    /// Allocates a slot if one more is allowed, or else evicts the second most recently used.
    ///
    /// The most recently used slot may still be being read. Of the others, the oldest are needed
    /// soonest, because each pass over the data takes the shards in the same order.
    fn take_slot(&mut self, paging: Paging) -> Result<Buffer> {
        let slots = &mut self.page_cache.slots;
        let may_grow = slots.len() < paging.max_slots && self.device.fits_budget(paging.slot_words);
        if slots.len() < 2 || may_grow {
            self.device.alloc(paging.slot_words)
        } else {
            Ok(slots.remove(slots.len() - 2).buffer)
        }
    }
}
