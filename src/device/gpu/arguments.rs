//! Holds each dispatch's arguments until the GPU has read them.
//!
//! A queue write lands before the whole of the next submit, so every recorded dispatch needs a
//! separate range. The library may never see that submit, so a fixed ring buffer would not be safe.
//! Ranges are cut from pages, and a page is reused only once no encoder holds it.

use std::sync::Arc;

use super::memory::Memory;
use super::pipelines::{ARGS_BINDING, OPAQUE_ZERO_BINDING, TABLE_BINDING};
use super::placeholders::buffer_entry;
use super::{Gpu, wgpu};
use crate::device::MemoryBudget;
use crate::device::budget::Reservation;
use crate::device::kernels::ARGS_WORDS;
use crate::{Error, Result};

const MIN_PAGE_WORDS: usize = 1 << 13;

/// A buffer of arguments and lookup tables, with the two forms of bind group 1 that read it.
pub(super) struct Page {
    buffer: Memory,
    len: usize,
    without_table: wgpu::BindGroup,
    with_table: wgpu::BindGroup,
    _reservation: Reservation,
}

/// A range of a page, which is not overwritten for as long as this value lives.
pub(super) struct PageRange {
    pub page: Arc<Page>,
    /// The offset in the page, in words.
    pub start: usize,
}

pub(super) struct ArgumentPool {
    budget: Arc<MemoryBudget>,
    /// The last page is the one being filled.
    pages: Vec<Arc<Page>>,
    /// The words of the last page that are taken.
    used: usize,
}

impl ArgumentPool {
    pub fn new(budget: &Arc<MemoryBudget>) -> Self {
        Self { budget: budget.clone(), pages: Vec::new(), used: 0 }
    }

    /// Takes a range of `len` words.
    pub fn reserve(&mut self, gpu: &Gpu, len: usize) -> Result<PageRange> {
        let is_free = |page: &Arc<Page>| Arc::strong_count(page) == 1;
        if self.pages.last().is_some_and(is_free) {
            self.used = 0;
        }
        if self.pages.last().is_none_or(|page| self.used + len > page.len) {
            let page = match self.pages.iter().position(|page| is_free(page) && len <= page.len) {
                Some(index) => self.pages.swap_remove(index),
                None => Arc::new(Page::new(gpu, &self.budget, len)?),
            };
            self.pages.push(page);
            self.used = 0;
        }
        let start = self.used;
        self.used += len;
        Ok(PageRange { page: self.pages[self.pages.len() - 1].clone(), start })
    }
}

impl Page {
    fn new(gpu: &Gpu, budget: &Arc<MemoryBudget>, min_len: usize) -> Result<Self> {
        use wgpu::BufferUsages as Usage;
        let len = min_len.next_power_of_two().max(MIN_PAGE_WORDS);
        let _reservation = budget.reserve(len)?;
        let buffer = gpu.create_buffer(len, Usage::UNIFORM | Usage::STORAGE | Usage::COPY_DST)?;
        let args = buffer_entry(ARGS_BINDING, &buffer.raw, 0..ARGS_WORDS);
        let zero = gpu.placeholders.zeros(OPAQUE_ZERO_BINDING);
        let table =
            buffer_entry(TABLE_BINDING, &buffer.raw, 0..len.min(gpu.target.max_binding_words));
        let create = |has_table, entries: &[wgpu::BindGroupEntry<'_>]| {
            let layout = gpu.pipelines.argument_layout(has_table);
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries };
            gpu.counters.bind_groups.add(1);
            gpu.catch_errors(|| gpu.device.create_bind_group(&descriptor))
        };
        let without_table = create(false, &[args.clone(), zero.clone()])?;
        let with_table = create(true, &[args, zero, table])?;
        Ok(Self { buffer, len, without_table, with_table, _reservation })
    }

    pub fn bind_group(&self, has_table: bool) -> &wgpu::BindGroup {
        if has_table { &self.with_table } else { &self.without_table }
    }
}

impl PageRange {
    /// Uploads `words`. The last lookup table among them ends at `tables_end`, or that is 0, and
    /// must lie within one storage binding.
    pub fn write(&self, gpu: &Gpu, words: &[u32], tables_end: usize) -> Result<()> {
        if tables_end > 0 && self.start + tables_end > gpu.target.max_binding_words {
            return Err(Error::Limit("too many tensors for one step on this device".into()));
        }
        gpu.write_buffer(&self.page.buffer.raw, self.start, bytemuck::cast_slice(words))
    }
}
