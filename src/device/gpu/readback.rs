//! Copies values to the host, through mappable staging buffers that are reused.

use std::sync::Arc;

use super::memory::Memory;
use super::platform::Submission;
use super::{Gpu, byte_size, raw, wgpu};
use crate::Result;
use crate::device::{Readback, Span};

/// Staging buffers. One is free when the pool holds its only handle.
#[derive(Default)]
pub(super) struct StagingPool(Vec<Arc<Memory>>);

/// One readback in progress.
pub(super) struct Download {
    gpu: Arc<Gpu>,
    chunks: Vec<Chunk>,
}

/// Consecutive spans that share a staging buffer.
struct Chunk {
    staging: Arc<Memory>,
    span_count: usize,
    /// The spans' total length, in words.
    len: usize,
}

impl StagingPool {
    /// Takes staging buffers for `spans`, none of which may be longer than a binding.
    pub fn reserve(&mut self, gpu: &Arc<Gpu>, mut spans: &[Span<'_>]) -> Result<Download> {
        let mut chunks = Vec::new();
        while let Some(first) = spans.first() {
            let mut span_count = 1;
            let mut len = first.len;
            while spans
                .get(span_count)
                .is_some_and(|next| len + next.len <= gpu.target.max_binding_words)
            {
                len += spans[span_count].len;
                span_count += 1;
            }
            chunks.push(Chunk { staging: self.take(gpu, len.max(1))?, span_count, len });
            spans = &spans[span_count..];
        }
        Ok(Download { gpu: gpu.clone(), chunks })
    }

    fn take(&mut self, gpu: &Gpu, len: usize) -> Result<Arc<Memory>> {
        let mut free = self.0.iter().filter(|buffer| Arc::strong_count(buffer) == 1);
        if let Some(buffer) = free.find(|buffer| buffer.raw.size() >= byte_size(len)) {
            return Ok(buffer.clone());
        }
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let buffer = Arc::new(gpu.create_buffer(len, usage)?);
        self.0.push(buffer.clone());
        Ok(buffer)
    }
}

impl Download {
    /// Encodes the copies of `spans` into the staging buffers.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder, spans: &[Span<'_>]) {
        let mut spans = spans.iter();
        for Chunk { staging, span_count, .. } in &self.chunks {
            let mut offset = 0;
            for span in spans.by_ref().take(*span_count) {
                let start = byte_size(span.start);
                let size = byte_size(span.len);
                encoder.copy_buffer_to_buffer(raw(span.buffer), start, &staging.raw, offset, size);
                offset += size;
            }
        }
    }

    /// Starts mapping the staging buffers. `submission` is the one that holds the copies.
    pub fn map_async(self, submission: &Submission) -> Result<Readback> {
        let gpu = self.gpu.clone();
        let buffers = Vec::from_iter(self.chunks.iter().map(|chunk| chunk.staging.raw.clone()));
        gpu.counters.count_readback(self.len());
        gpu.read_when_mapped(&buffers, submission, move || self.mapped_values())
    }

    fn len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len).sum()
    }

    fn mapped_values(&self) -> Result<Vec<f32>> {
        let mut values = crate::memory::zeros(self.len())?;
        let mut start = 0;
        for Chunk { staging, len, .. } in &self.chunks {
            let view =
                staging.raw.get_mapped_range(..).map_err(|cause| self.gpu.device_lost(cause))?;
            values[start..][..*len].copy_from_slice(&bytemuck::cast_slice(&view)[..*len]);
            start += len;
        }
        Ok(values)
    }
}

impl Drop for Download {
    /// Leaves the buffers ready for reuse, whether or not the values were waited for.
    fn drop(&mut self) {
        // Unmapping fails only where the readback has already failed, and said so.
        _ = self
            .gpu
            .catch_errors(|| self.chunks.iter().for_each(|chunk| chunk.staging.raw.unmap()));
    }
}
