//! Where per-dispatch values live until the GPU has read them.
//!
//! A queue write lands before the whole of the next submit, so every recorded dispatch needs a
//! slot of its own. The library may never see that submit, so no fixed ring will do. Slots are cut
//! from pages, and a page is reused only once no encoder holds it.

use std::sync::Arc;

use super::placeholders::entry;
use super::{Gpu, wgpu};
use crate::device::budget::Lease;
use crate::device::kernels::ARGS_WORDS;
use crate::device::{Budget, Count};
use crate::{Error, Result};

const PAGE_WORDS: usize = 1 << 13;

pub(super) struct Page {
    buffer: wgpu::Buffer,
    words: usize,
    /// In the order of [`Pipelines::constants`](super::pipelines::Pipelines).
    pub groups: [wgpu::BindGroup; 2],
    _lease: Lease,
}

pub(super) struct Constants {
    budget: Arc<Budget>,
    /// The last is being filled.
    pages: Vec<Arc<Page>>,
    used: usize,
}

impl Constants {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), pages: Vec::new(), used: 0 }
    }

    /// Finds room for `words`. It is kept for as long as the page is held.
    pub fn reserve(&mut self, gpu: &Gpu, words: usize) -> Result<(Arc<Page>, usize)> {
        let is_free = |page: &Arc<Page>| Arc::strong_count(page) == 1;
        if self.pages.last().is_some_and(is_free) {
            self.used = 0;
        }
        if self.pages.last().is_none_or(|page| self.used + words > page.words) {
            let page = match self.pages.iter().position(|p| is_free(p) && words <= p.words) {
                Some(index) => self.pages.swap_remove(index),
                None => Arc::new(Page::new(gpu, &self.budget, words)?),
            };
            self.pages.push(page);
            self.used = 0;
        }
        self.used += words;
        Ok((self.pages[self.pages.len() - 1].clone(), self.used - words))
    }
}

impl Page {
    fn new(gpu: &Gpu, budget: &Arc<Budget>, least: usize) -> Result<Self> {
        use wgpu::BufferUsages as Usage;
        let words = least.next_power_of_two().max(PAGE_WORDS);
        let _lease = budget.lease(words)?;
        let buffer = gpu.create_buffer(words, Usage::UNIFORM | Usage::STORAGE | Usage::COPY_DST)?;
        let entries = [
            entry(0, &buffer, 0..ARGS_WORDS),
            gpu.placeholders.zeros(2),
            entry(1, &buffer, 0..words.min(gpu.target.binding)),
        ];
        gpu.meter.add(Count::BindGroups, 2);
        let groups = gpu.guarded(|| {
            [0, 1].map(|table| {
                gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout: &gpu.pipelines.constants[table],
                    entries: &entries[..2 + table],
                })
            })
        })?;
        Ok(Self { buffer, words, groups, _lease })
    }

    /// Writes `words` at `start`. Tables must end by `tables_end`, counted from there.
    pub fn fill(&self, gpu: &Gpu, start: usize, words: &[u32], tables_end: usize) -> Result<()> {
        if tables_end > 0 && start + tables_end > gpu.target.binding {
            return Err(Error::Limit("too many tensors for one step on this device".into()));
        }
        gpu.meter.add(Count::BytesUploaded, 4 * words.len());
        let bytes = bytemuck::cast_slice(words);
        gpu.guarded(|| gpu.queue.write_buffer(&self.buffer, 4 * start as u64, bytes))
    }
}
