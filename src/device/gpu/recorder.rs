//! Collects commands, and writes them into an encoder as few compute passes.
//!
//! Everything that can fail happens before an encoder is touched, so an error leaves a caller's
//! encoder as it was.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::constants::{Constants, Page};
use super::pipelines::Pipeline;
use super::readback::Staging;
use super::stopwatch::Stopwatch;
use super::{Gpu, UPLOAD_WORDS, raw, submit, wgpu};
use crate::device::kernels::{self, ALIGNMENT, Command, Launch};
use crate::device::op::Op;
use crate::device::{Budget, Count, Readback, Recorder, Span};
use crate::{Error, Result};

enum Pending {
    Dispatch(Dispatch),
    Clear { buffer: wgpu::Buffer, at: u64, bytes: u64 },
    Copy { from: wgpu::Buffer, from_at: u64, to: wgpu::Buffer, to_at: u64, bytes: u64 },
}

struct Dispatch {
    pipeline: Arc<Pipeline>,
    group: wgpu::BindGroup,
    /// Where its arguments, and its table if it has one, start among the pending words.
    args: usize,
    table: Option<Range<usize>>,
    grid: [u32; 2],
    /// Its place on the stopwatch, if it is timed.
    lap: Option<usize>,
}

/// The slot, buffer, window and access of each binding.
type GroupKey = Vec<(u32, Option<(u64, Range<usize>)>, bool)>;

struct CachedGroup {
    raw: wgpu::BindGroup,
    buffers: Vec<Weak<dyn Any + Send + Sync>>,
}

pub(crate) struct GpuRecorder {
    gpu: Arc<Gpu>,
    pending: Vec<Pending>,
    words: Vec<u32>,
    groups: HashMap<GroupKey, CachedGroup>,
    constants: Constants,
    /// Where a streamed shard is made.
    shard: Vec<f32>,
    staging: Staging,
    /// The library's own encoder, and the pages that it reads.
    encoder: Option<wgpu::CommandEncoder>,
    pages: Vec<Arc<Page>>,
    /// Words written to the queue since the last submit.
    written: usize,
    running: Option<wgpu::SubmissionIndex>,
    /// The compute passes encoded so far, by which a readback tells whether work is queued behind it.
    passes: Arc<AtomicU64>,
    stopwatch: Option<Stopwatch>,
}

impl GpuRecorder {
    pub(super) fn new(gpu: Arc<Gpu>, budget: &Arc<Budget>) -> Self {
        Self {
            gpu,
            pending: Vec::new(),
            words: Vec::new(),
            groups: HashMap::default(),
            constants: Constants::new(budget),
            shard: Vec::new(),
            staging: Staging::default(),
            encoder: None,
            pages: Vec::new(),
            written: 0,
            running: None,
            passes: Arc::default(),
            stopwatch: None,
        }
    }

    /// Moves what is recorded into the caller's encoder.
    pub fn drain_into(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        if let Some(page) = self.encode(encoder)? {
            // The closure is dropped when the work is done, or with an encoder never submitted.
            encoder.on_submitted_work_done(move || drop(page));
        }
        Ok(())
    }

    /// Lends the library's encoder, holding everything recorded so far, to the caller's code.
    pub fn with_encoder<T>(
        &mut self,
        add: impl FnOnce(&mut wgpu::CommandEncoder) -> T,
    ) -> Result<T> {
        let fresh = || self.gpu.device.create_command_encoder(&Default::default());
        let mut encoder = self.encoder.take().unwrap_or_else(fresh);
        let page = self.encode(&mut encoder)?;
        self.pages.extend(page);
        Ok(add(self.encoder.insert(encoder)))
    }

    /// Fails for a buffer that is destroyed or another device's. A copy would show that only when
    /// the caller finishes their encoder.
    pub fn check_bindable(&mut self, span: Span<'_>) -> Result<()> {
        let first = span.buffer.span(0..span.buffer.len().min(1));
        if span.len > 0 {
            let launch = kernels::probe(first);
            self.bind_group(&*self.gpu.pipeline(&launch)?, &launch)?;
        }
        Ok(())
    }

    fn prepare(&mut self, op: &Op<'_, '_>, command: Command<'_>) -> Result<Pending> {
        let bytes = |words: usize| 4 * words as u64;
        Ok(match command {
            Command::Launch(launch) => {
                let name = || format!("{} ({})", op.name(), launch.shader.main());
                let lap = self.stopwatch.as_mut().and_then(|stopwatch| stopwatch.enter(name()));
                Pending::Dispatch(Dispatch { lap, ..self.dispatch(&launch)? })
            }
            Command::Clear(span) => Pending::Clear {
                buffer: raw(span.buffer).clone(),
                at: bytes(span.start),
                bytes: bytes(span.len),
            },
            Command::Copy { from, to } => Pending::Copy {
                from: raw(from.buffer).clone(),
                from_at: bytes(from.start),
                to: raw(to.buffer).clone(),
                to_at: bytes(to.start),
                bytes: bytes(to.len),
            },
        })
    }

    fn dispatch(&mut self, launch: &Launch<'_>) -> Result<Dispatch> {
        let pipeline = self.gpu.pipeline(launch)?;
        let group = self.bind_group(&pipeline, launch)?;
        let mut append = |words: &[u32]| {
            let start = self.words.len();
            self.words.extend_from_slice(words);
            self.words.resize(self.words.len().next_multiple_of(ALIGNMENT), 0);
            start..start + words.len()
        };
        let args = append(&launch.args).start;
        let table = (!launch.table.is_empty()).then(|| append(&launch.table));
        self.gpu.meter.add(Count::TableBytesRead, launch.table_bytes);
        self.gpu.meter.add(Count::GlobalAtomics, launch.global_atomics);
        Ok(Dispatch { pipeline, group, args, table, grid: launch.grid(), lap: None })
    }

    fn bind_group(&mut self, pipeline: &Pipeline, launch: &Launch<'_>) -> Result<wgpu::BindGroup> {
        let bindings = launch.bindings.iter();
        let key = bindings.clone().map(|b| (b.slot, b.range(), b.writable));
        let key: GroupKey = key.collect();
        if let Some(group) = self.groups.get(&key) {
            return Ok(group.raw.clone());
        }
        let entries =
            Vec::from_iter(bindings.clone().map(|binding| self.gpu.placeholders.entry(binding)));
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let group = match self.gpu.guarded(|| self.gpu.device.create_bind_group(&descriptor)) {
            Err(Error::Device(why)) => {
                Err(Error::Buffer(format!("a buffer cannot be used: {why}")))
            }
            created => created,
        }?;
        self.gpu.meter.add(Count::BindGroups, 1);
        let buffers = bindings.filter_map(|binding| Some(binding.buffer?.watch())).collect();
        self.groups.insert(key, CachedGroup { raw: group.clone(), buffers });
        Ok(group)
    }

    /// Writes the pending commands into `encoder`. Returns the page that their arguments are in.
    fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<Option<Arc<Page>>> {
        let encoded = self.upload_words().map(|placed| {
            let shares = |pending: &Pending| pending.dispatch().is_some_and(|d| d.lap.is_none());
            for run in self.pending.chunk_by(|a, b| shares(a) && shares(b)) {
                match (&run[0], &placed) {
                    (Pending::Clear { buffer, at, bytes }, _) => {
                        encoder.clear_buffer(buffer, *at, Some(*bytes));
                    }
                    (Pending::Copy { from, from_at, to, to_at, bytes }, _) => {
                        encoder.copy_buffer_to_buffer(from, *from_at, to, *to_at, *bytes);
                    }
                    (_, Some((page, start))) => self.encode_pass(encoder, run, page, *start),
                    (_, None) => unreachable!("a dispatch has arguments"),
                }
            }
            placed.map(|(page, _)| page)
        });
        self.pending.clear();
        self.words.clear();
        // A bind group keeps its buffers' memory alive, so it goes when one of them does.
        self.groups.retain(|_, group| group.buffers.iter().all(|held| held.strong_count() > 0));
        encoded
    }

    fn upload_words(&mut self) -> Result<Option<(Arc<Page>, usize)>> {
        if self.words.is_empty() {
            return Ok(None);
        }
        let (page, start) = self.constants.reserve(&self.gpu, self.words.len())?;
        let mut tables_end = 0;
        for dispatch in self.pending.iter().filter_map(Pending::dispatch) {
            if let Some(table) = &dispatch.table {
                self.words[dispatch.args] = (start + table.start) as u32;
                tables_end = table.end;
            }
        }
        page.fill(&self.gpu, start, &self.words, tables_end)?;
        Ok(Some((page, start)))
    }

    fn encode_pass(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        run: &[Pending],
        page: &Page,
        start: usize,
    ) {
        let lap = self.stopwatch.as_ref().zip(run[0].dispatch().and_then(|dispatch| dispatch.lap));
        let timestamp_writes = lap.map(|(stopwatch, lap)| stopwatch.writes(lap));
        let descriptor = wgpu::ComputePassDescriptor { label: Some("gradwell"), timestamp_writes };
        let mut pass = encoder.begin_compute_pass(&descriptor);
        for dispatch in run.iter().filter_map(Pending::dispatch) {
            let constants = &page.groups[usize::from(dispatch.table.is_some())];
            pass.set_pipeline(&dispatch.pipeline.raw);
            pass.set_bind_group(0, &dispatch.group, &[]);
            pass.set_bind_group(1, constants, &[4 * (start + dispatch.args) as u32]);
            pass.dispatch_workgroups(dispatch.grid[0], dispatch.grid[1], 1);
        }
        self.passes.fetch_add(1, Relaxed);
        self.gpu.meter.add(Count::Passes, 1);
        self.gpu.meter.add(Count::Dispatches, run.len());
    }

    fn has_commands(&self) -> bool {
        !self.pending.is_empty() || self.encoder.is_some()
    }

    /// Submits, and returns the submit before this one.
    fn start(&mut self) -> Result<Option<wgpu::SubmissionIndex>> {
        self.with_encoder(|_| ())?;
        let encoder = self.encoder.take().expect("just made");
        let index = self.gpu.guarded(|| submit(&self.gpu.queue, encoder.finish()));
        // Later queue writes are ordered after this submit, so its pages are free already.
        self.pages.clear();
        self.written = 0;
        self.gpu.meter.add(Count::Submits, 1);
        let index = index?.ok_or_else(|| self.gpu.loss("a submit was refused"))?;
        Ok(self.running.replace(index))
    }
}

impl Pending {
    fn dispatch(&self) -> Option<&Dispatch> {
        if let Self::Dispatch(dispatch) = self { Some(dispatch) } else { None }
    }
}

impl Recorder for GpuRecorder {
    fn record(&mut self, op: Op<'_, '_>) -> Result<()> {
        let before = (self.pending.len(), self.words.len());
        let recorded = self.gpu.lower(&op)?.into_iter().try_for_each(|command| {
            self.prepare(&op, command).map(|pending| self.pending.push(pending))
        });
        if recorded.is_err() {
            self.pending.truncate(before.0);
            self.words.truncate(before.1);
        }
        recorded
    }

    fn fuses(&self, op: &Op<'_, '_>) -> bool {
        kernels::fuses(op, self.gpu.target)
    }

    fn write(&mut self, to: Span<'_>, words: &[f32]) -> Result<()> {
        for (at, words) in (to.start..).step_by(UPLOAD_WORDS).zip(words.chunks(UPLOAD_WORDS)) {
            // A queue write would overtake the commands recorded before it.
            if self.has_commands() || self.written >= UPLOAD_WORDS {
                self.submit()?;
            }
            self.written += self.gpu.send(to.buffer.span(at..at + words.len()), words)?;
        }
        Ok(())
    }

    /// The shard goes in one write, since a submit between its parts would wait for the work before it.
    fn refill(&mut self, to: Span<'_>, fill: &dyn Fn(&mut [f32])) -> Result<()> {
        self.submit()?;
        self.shard.resize(self.shard.len().max(to.len), 0.0);
        fill(&mut self.shard[..to.len]);
        self.written += self.gpu.send(to, &self.shard[..to.len])?;
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        if !self.has_commands() && self.written == 0 {
            return Ok(());
        }
        self.start()?.map_or(Ok(()), |earlier| self.gpu.wait(Some(earlier)))
    }

    fn read(&mut self, spans: &[Span<'_>]) -> Result<Readback> {
        let download = self.staging.reserve(&self.gpu, spans)?;
        self.with_encoder(|encoder| download.encode(encoder, spans))?;
        self.start()?;
        let (gpu, passes, before) =
            (self.gpu.clone(), self.passes.clone(), self.passes.load(Relaxed));
        let count =
            move || gpu.meter.add(Count::IdleWaits, usize::from(passes.load(Relaxed) == before));
        Ok(download.begin(self.running.clone())?.on_wait(count))
    }

    fn finish(&mut self) -> Result<()> {
        self.submit()?;
        self.gpu.meter.add(Count::IdleWaits, 1);
        self.gpu.wait(None)
    }

    fn start_stopwatch(&mut self) -> Result<()> {
        Stopwatch::new(&self.gpu).map(|stopwatch| self.stopwatch = stopwatch)
    }

    fn stop_stopwatch(&mut self) -> Result<Vec<(String, f64)>> {
        self.finish()?;
        let is_whole =
            |stopwatch: &Stopwatch| !stopwatch.names.is_empty() && !stopwatch.is_overrun();
        let Some(stopwatch) = self.stopwatch.take().filter(is_whole) else { return Ok(Vec::new()) };
        self.with_encoder(|encoder| stopwatch.resolve(encoder))?;
        let words = self.read(&[stopwatch.ticks.span(0..4 * stopwatch.names.len())])?.wait()?;
        Ok(stopwatch.laps(&self.gpu, &words))
    }
}
