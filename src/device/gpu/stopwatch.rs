//! Timing kernels by timestamp queries. Only a pass can be timed everywhere, so each gets its own.

use super::{Gpu, wgpu};
use crate::Result;
use crate::device::Buffer;

/// The most kernels that are timed. Metal takes some 2,000 passes in a submit for a lost device.
const CAPACITY: usize = 512;

pub(super) struct Stopwatch {
    queries: wgpu::QuerySet,
    /// Each kernel's two timestamps, as 64-bit ticks.
    pub ticks: Buffer,
    pub names: Vec<String>,
}

impl Stopwatch {
    /// Nothing on a device without timestamps.
    pub fn new(gpu: &Gpu) -> Result<Option<Self>> {
        use wgpu::BufferUsages as Usage;
        if !gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let (ty, count) = (wgpu::QueryType::Timestamp, 2 * CAPACITY as u32);
        let descriptor = wgpu::QuerySetDescriptor { label: Some("gradwell"), ty, count };
        let ticks = gpu.create_buffer(4 * CAPACITY, Usage::QUERY_RESOLVE | Usage::COPY_SRC)?;
        Ok(Some(Self {
            queries: gpu.guarded(|| gpu.device.create_query_set(&descriptor))?,
            ticks: Buffer::new(4 * CAPACITY, ticks),
            names: Vec::new(),
        }))
    }

    /// Enters a kernel, and returns its place if there is one left.
    pub fn enter(&mut self, name: String) -> Option<usize> {
        self.names.push(name);
        (!self.is_overrun()).then(|| self.names.len() - 1)
    }

    pub fn is_overrun(&self) -> bool {
        self.names.len() > CAPACITY
    }

    pub fn writes(&self, place: usize) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * place as u32),
            end_of_pass_write_index: Some(2 * place as u32 + 1),
        }
    }

    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder) {
        let queries = 0..2 * self.names.len() as u32;
        encoder.resolve_query_set(&self.queries, queries, super::raw(&self.ticks), 0);
    }

    /// Each kernel's seconds, from the words of [`ticks`](Self::ticks).
    pub fn laps(self, gpu: &Gpu, words: &[f32]) -> Vec<(String, f64)> {
        let tick = f64::from(gpu.queue.get_timestamp_period()) * 1e-9;
        let pairs: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(words);
        let seconds = pairs.into_iter().map(|[start, end]| end.saturating_sub(start) as f64 * tick);
        self.names.into_iter().zip(seconds).collect()
    }
}
