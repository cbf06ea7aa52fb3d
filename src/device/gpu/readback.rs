//! Bringing values to the host, through mappable buffers that are reused.

use std::sync::{Arc, mpsc};

use super::{Gpu, raw, wgpu};
use crate::Result;
use crate::device::{Readback, Span};

#[derive(Default)]
pub(super) struct Staging(Vec<Arc<wgpu::Buffer>>);

pub(super) struct Download {
    gpu: Arc<Gpu>,
    /// Staging buffers, each with the number of spans and of words that it takes.
    parts: Vec<(Arc<wgpu::Buffer>, usize, usize)>,
}

impl Staging {
    /// Buffers for `spans`, none of which is longer than a binding.
    pub fn reserve(&mut self, gpu: &Arc<Gpu>, mut spans: &[Span<'_>]) -> Result<Download> {
        let mut parts = Vec::new();
        while !spans.is_empty() {
            let (mut count, mut words) = (1, spans[0].len);
            while spans.get(count).is_some_and(|next| words + next.len <= gpu.target.binding) {
                words += spans[count].len;
                count += 1;
            }
            parts.push((self.take(gpu, words.max(1))?, count, words));
            spans = &spans[count..];
        }
        Ok(Download { gpu: gpu.clone(), parts })
    }

    fn take(&mut self, gpu: &Gpu, words: usize) -> Result<Arc<wgpu::Buffer>> {
        let fits =
            |b: &&Arc<wgpu::Buffer>| Arc::strong_count(b) == 1 && b.size() >= 4 * words as u64;
        if let Some(buffer) = self.0.iter().find(fits) {
            return Ok(buffer.clone());
        }
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let buffer = Arc::new(gpu.create_buffer(words, usage)?);
        self.0.push(buffer.clone());
        Ok(buffer)
    }
}

impl Download {
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder, spans: &[Span<'_>]) {
        let mut spans = spans.iter();
        for (staging, count, _) in &self.parts {
            let mut at = 0;
            for span in spans.by_ref().take(*count) {
                let (from, bytes) = (4 * span.start as u64, 4 * span.len as u64);
                encoder.copy_buffer_to_buffer(raw(span.buffer), from, staging, at, bytes);
                at += bytes;
            }
        }
    }

    /// Asks for the mapping, once the copies are submitted.
    pub fn begin(self, submit: Option<wgpu::SubmissionIndex>) -> Result<Readback> {
        let gpu = self.gpu.clone();
        let (sender, mapped) = mpsc::channel();
        gpu.guarded(|| {
            for (staging, ..) in &self.parts {
                let sender = sender.clone();
                staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
            }
        })?;
        let total = self.parts.iter().map(|(.., words)| words).sum();
        gpu.meter.read_back(total);
        Ok(Readback::new(move || {
            gpu.wait(submit)?;
            // Another thread's poll may have taken the callbacks and not yet run them.
            for _ in &self.parts {
                gpu.persist(|slice| match mapped.recv_timeout(slice) {
                    Ok(mapping) => mapping.map(Some).map_err(|cause| gpu.loss(cause)),
                    Err(mpsc::RecvTimeoutError::Timeout) => gpu.wait(None).map(|()| None),
                    Err(cause) => Err(gpu.loss(cause)),
                })?;
            }
            let (mut values, mut at) = (crate::memory::zeros(total)?, 0);
            for (staging, _, words) in &self.parts {
                let view = staging.get_mapped_range(..).map_err(|cause| gpu.loss(cause))?;
                values[at..][..*words].copy_from_slice(&bytemuck::cast_slice(&view)[..*words]);
                at += words;
            }
            Ok(values)
        }))
    }
}

impl Drop for Download {
    /// Leaves the buffers ready for reuse, whether or not the values were waited for.
    fn drop(&mut self) {
        // Unmapping fails only where the readback has already failed, and said so.
        let _ = self.gpu.guarded(|| self.parts.iter().for_each(|(staging, ..)| staging.unmap()));
    }
}
