//! Collects commands, and writes them into an encoder as few compute passes.
//!
//! Everything that can fail happens before an encoder is touched, so an error leaves a caller's
//! encoder as it was.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::arguments::{ArgumentPool, PageRange};
use super::bind_groups::BindGroupCache;
use super::pipelines::Pipeline;
use super::platform::Submission;
use super::profiler::Profiler;
use super::readback::StagingPool;
use super::{Gpu, MAX_WRITE_WORDS, byte_size, raw, wgpu};
use crate::Result;
use crate::device::kernels::{self, ALIGNMENT, Command, Launch};
use crate::device::op::{Composite, Op};
use crate::device::{Buffer, MemoryBudget, Readback, Recorder, Span};

/// A command that is recorded but not yet encoded. Offsets and sizes are in bytes.
enum Pending {
    Dispatch(Dispatch),
    Clear { buffer: wgpu::Buffer, offset: u64, size: u64 },
    Copy { from: wgpu::Buffer, from_offset: u64, to: wgpu::Buffer, to_offset: u64, size: u64 },
}

struct Dispatch {
    pipeline: Arc<Pipeline>,
    group: wgpu::BindGroup,
    /// Where its arguments start in [`GpuRecorder::pending_args`].
    args_start: usize,
    /// Where its lookup table lies in [`GpuRecorder::pending_args`].
    table: Option<Range<usize>>,
    grid: [u32; 2],
    /// Its index in the profiler, if it is timed.
    profiler_index: Option<usize>,
}

pub(crate) struct GpuRecorder {
    gpu: Arc<Gpu>,
    pending: Vec<Pending>,
    /// The arguments and lookup tables of the pending dispatches, end to end.
    pending_args: Vec<u32>,
    bind_groups: BindGroupCache,
    argument_pool: ArgumentPool,
    /// Host memory in which a streamed shard is built.
    shard: Vec<f32>,
    staging: StagingPool,
    /// The library's encoder, which holds the commands encoded since the last submit.
    encoder: Option<wgpu::CommandEncoder>,
    /// The arguments that the commands in `encoder` read.
    encoded_args: Vec<PageRange>,
    /// In a browser, the memory that unsubmitted commands use, which must not be destroyed yet.
    unsubmitted_memory: Vec<Arc<dyn Any + Send + Sync>>,
    /// The words written to the queue since the last submit.
    unsubmitted_words: usize,
    last_submission: Option<Submission>,
    /// The compute passes encoded so far. A readback uses it to tell whether work is queued behind it.
    pass_count: Arc<AtomicU64>,
    profiler: Option<Profiler>,
}

impl GpuRecorder {
    pub(super) fn new(gpu: Arc<Gpu>, budget: &Arc<MemoryBudget>) -> Self {
        Self {
            gpu,
            pending: Vec::new(),
            pending_args: Vec::new(),
            bind_groups: BindGroupCache::default(),
            argument_pool: ArgumentPool::new(budget),
            shard: Vec::new(),
            staging: StagingPool::default(),
            encoder: None,
            encoded_args: Vec::new(),
            unsubmitted_memory: Vec::new(),
            unsubmitted_words: 0,
            last_submission: None,
            pass_count: Arc::default(),
            profiler: None,
        }
    }

    /// Moves what is recorded into the caller's encoder.
    pub fn drain_into(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        if let Some(args) = self.encode(encoder)? {
            // The closure is dropped when the work is done, or with an encoder never submitted.
            encoder.on_submitted_work_done(move || drop(args));
        }
        Ok(())
    }

    /// Forgets what is recorded and not yet encoded.
    pub fn discard(&mut self) {
        self.pending.clear();
        self.pending_args.clear();
    }

    /// Encodes everything recorded so far into the library's encoder, then lets `add` append to it.
    pub fn with_encoder<T>(
        &mut self,
        add: impl FnOnce(&mut wgpu::CommandEncoder) -> T,
    ) -> Result<T> {
        let create = || self.gpu.device.create_command_encoder(&Default::default());
        let mut encoder = self.encoder.take().unwrap_or_else(create);
        let args = self.encode(&mut encoder)?;
        self.encoded_args.extend(args);
        Ok(add(self.encoder.insert(encoder)))
    }

    /// Fails for a buffer that is destroyed or another device's, and on a lost device. A copy would
    /// show that only when the caller finishes their encoder.
    pub fn check_bindable(&mut self, span: Span<'_>) -> Result<()> {
        let first = span.buffer.span(0..span.buffer.len().min(1));
        if span.len > 0 {
            let launch = kernels::binding_probe(first);
            let pipeline = self.gpu.pipeline(&launch)?;
            self.bind_groups.get_or_create(&self.gpu, &pipeline.layout, &launch.bindings)?;
        }
        self.gpu.check_alive()
    }

    fn prepare(&mut self, op: &Op<'_, '_>, command: Command<'_>) -> Result<Pending> {
        if cfg!(target_family = "wasm") && self.gpu.is_own_device {
            let buffers = match &command {
                Command::Launch(launch) => {
                    launch.bindings.iter().filter_map(|binding| binding.buffer).collect()
                }
                Command::Clear(span) => vec![span.buffer],
                Command::Copy { from, to } => vec![from.buffer, to.buffer],
            };
            self.unsubmitted_memory.extend(buffers.into_iter().map(Buffer::shared_memory));
        }
        Ok(match command {
            Command::Launch(launch) => {
                let name = || format!("{} ({})", op.name(), launch.shader.main_file());
                let profiler_index =
                    self.profiler.as_mut().and_then(|profiler| profiler.add_kernel(name()));
                Pending::Dispatch(Dispatch { profiler_index, ..self.prepare_dispatch(&launch)? })
            }
            Command::Clear(span) => Pending::Clear {
                buffer: raw(span.buffer).clone(),
                offset: byte_size(span.start),
                size: byte_size(span.len),
            },
            Command::Copy { from, to } => Pending::Copy {
                from: raw(from.buffer).clone(),
                from_offset: byte_size(from.start),
                to: raw(to.buffer).clone(),
                to_offset: byte_size(to.start),
                size: byte_size(to.len),
            },
        })
    }

    fn prepare_dispatch(&mut self, launch: &Launch<'_>) -> Result<Dispatch> {
        let pipeline = self.gpu.pipeline(launch)?;
        let group =
            self.bind_groups.get_or_create(&self.gpu, &pipeline.layout, &launch.bindings)?;
        let mut append = |words: &[u32]| {
            let start = self.pending_args.len();
            self.pending_args.extend_from_slice(words);
            self.pending_args.resize(self.pending_args.len().next_multiple_of(ALIGNMENT), 0);
            start..start + words.len()
        };
        let args_start = append(&launch.args).start;
        let table = (!launch.lookup_table.is_empty()).then(|| append(&launch.lookup_table));
        self.gpu.counters.table_bytes_read.add(launch.data_bytes_read);
        self.gpu.counters.global_atomics.add(launch.global_atomics);
        Ok(Dispatch {
            pipeline,
            group,
            args_start,
            table,
            grid: launch.grid(),
            profiler_index: None,
        })
    }

    /// Moves the pending commands into `encoder`. The range of arguments that is returned must be
    /// held until the encoder is submitted.
    fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<Option<PageRange>> {
        let uploaded = self.upload_args();
        if let Ok(args) = &uploaded {
            self.encode_commands(encoder, args.as_ref());
        }
        self.discard();
        self.bind_groups.evict_stale();
        uploaded
    }

    fn upload_args(&mut self) -> Result<Option<PageRange>> {
        if self.pending_args.is_empty() {
            return Ok(None);
        }
        let range = self.argument_pool.reserve(&self.gpu, self.pending_args.len())?;
        let mut tables_end = 0;
        for dispatch in self.pending.iter().filter_map(Pending::as_dispatch) {
            if let Some(table) = &dispatch.table {
                // The first argument tells the shader where in the page its table starts.
                self.pending_args[dispatch.args_start] = (range.start + table.start) as u32;
                tables_end = table.end;
            }
        }
        range.write(&self.gpu, &self.pending_args, tables_end)?;
        Ok(Some(range))
    }

    /// Consecutive dispatches share a compute pass, unless they are timed.
    fn encode_commands(&self, encoder: &mut wgpu::CommandEncoder, args: Option<&PageRange>) {
        let can_share_pass = |pending: &Pending| {
            pending.as_dispatch().is_some_and(|dispatch| dispatch.profiler_index.is_none())
        };
        for run in self.pending.chunk_by(|a, b| can_share_pass(a) && can_share_pass(b)) {
            match &run[0] {
                Pending::Clear { buffer, offset, size } => {
                    encoder.clear_buffer(buffer, *offset, Some(*size));
                }
                Pending::Copy { from, from_offset, to, to_offset, size } => {
                    encoder.copy_buffer_to_buffer(from, *from_offset, to, *to_offset, *size);
                }
                Pending::Dispatch(first) => {
                    let args = args.expect("a dispatch has arguments");
                    self.encode_pass(encoder, run, args, first.profiler_index);
                }
            }
        }
    }

    fn encode_pass(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        dispatches: &[Pending],
        args: &PageRange,
        profiler_index: Option<usize>,
    ) {
        let timed = self.profiler.as_ref().zip(profiler_index);
        let timestamp_writes = timed.map(|(profiler, index)| profiler.timestamp_writes(index));
        let descriptor = wgpu::ComputePassDescriptor { label: Some("gradwell"), timestamp_writes };
        let mut pass = encoder.begin_compute_pass(&descriptor);
        for dispatch in dispatches.iter().filter_map(Pending::as_dispatch) {
            let args_offset = byte_size(args.start + dispatch.args_start) as u32;
            let [x, y] = dispatch.grid;
            pass.set_pipeline(&dispatch.pipeline.raw);
            pass.set_bind_group(0, &dispatch.group, &[]);
            pass.set_bind_group(1, args.page.bind_group(dispatch.table.is_some()), &[args_offset]);
            pass.dispatch_workgroups(x, y, 1);
        }
        self.pass_count.fetch_add(1, Relaxed);
        self.gpu.counters.passes.add(1);
        self.gpu.counters.dispatches.add(dispatches.len());
    }

    fn has_commands(&self) -> bool {
        !self.pending.is_empty() || self.encoder.is_some()
    }

    /// Submits without waiting.
    fn submit_now(&mut self) -> Result<Submission> {
        self.with_encoder(|_| ())?;
        let encoder = self.encoder.take().expect("just made");
        let submission = self.gpu.submit(encoder);
        // Later queue writes are ordered after this submit, so its arguments may be overwritten.
        self.encoded_args.clear();
        self.unsubmitted_memory.clear();
        self.unsubmitted_words = 0;
        self.gpu.counters.submits.add(1);
        submission
    }
}

impl Pending {
    fn as_dispatch(&self) -> Option<&Dispatch> {
        if let Self::Dispatch(dispatch) = self { Some(dispatch) } else { None }
    }
}

impl Recorder for GpuRecorder {
    fn record(&mut self, op: Op<'_, '_>) -> Result<()> {
        let command_count = self.pending.len();
        let args_len = self.pending_args.len();
        let recorded = self.gpu.lower(&op)?.into_iter().try_for_each(|command| {
            self.prepare(&op, command).map(|pending| self.pending.push(pending))
        });
        if recorded.is_err() {
            self.pending.truncate(command_count);
            self.pending_args.truncate(args_len);
        }
        recorded
    }

    fn fuses(&self, op: Composite<'_>) -> bool {
        kernels::fuses(op, self.gpu.target)
    }

    fn write(&mut self, to: Span<'_>, words: &[f32]) -> Result<()> {
        for (start, words) in
            (to.start..).step_by(MAX_WRITE_WORDS).zip(words.chunks(MAX_WRITE_WORDS))
        {
            // A queue write would overtake the commands recorded before it.
            if self.has_commands() || self.unsubmitted_words >= MAX_WRITE_WORDS {
                self.submit()?;
            }
            let part = to.buffer.span(start..start + words.len());
            self.gpu.write_buffer(raw(part.buffer), part.start, bytemuck::cast_slice(words))?;
            self.unsubmitted_words += part.len;
        }
        Ok(())
    }

    /// The shard goes in one write, since a submit between its parts would wait for the work before it.
    fn write_shard(&mut self, to: Span<'_>, fill: &dyn Fn(&mut [f32])) -> Result<()> {
        self.submit()?;
        self.shard.resize(self.shard.len().max(to.len), 0.0);
        let shard = &mut self.shard[..to.len];
        fill(shard);
        self.gpu.write_buffer(raw(to.buffer), to.start, bytemuck::cast_slice(shard))?;
        self.unsubmitted_words += to.len;
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        if !self.has_commands() && self.unsubmitted_words == 0 {
            return Ok(());
        }
        let submission = self.submit_now()?;
        self.last_submission
            .replace(submission)
            .map_or(Ok(()), |previous| self.gpu.throttle(previous))
    }

    fn read(&mut self, spans: &[Span<'_>]) -> Result<Readback> {
        let download = self.staging.reserve(&self.gpu, spans)?;
        self.with_encoder(|encoder| download.encode(encoder, spans))?;
        let submission = self.submit_now()?;
        let readback = download.map_async(self.last_submission.insert(submission))?;
        let gpu = self.gpu.clone();
        let pass_count = self.pass_count.clone();
        let passes_at_read = pass_count.load(Relaxed);
        let count_idle_wait = move || {
            let has_no_later_work = pass_count.load(Relaxed) == passes_at_read;
            gpu.counters.idle_waits.add(usize::from(has_no_later_work));
        };
        Ok(readback.on_wait(count_idle_wait))
    }

    fn finish(&mut self) -> Result<()> {
        self.submit()?;
        self.gpu.counters.idle_waits.add(1);
        self.gpu.wait_until_idle()
    }

    fn start_profiling(&mut self) -> Result<()> {
        Profiler::new(&self.gpu).map(|profiler| self.profiler = profiler)
    }

    fn stop_profiling(&mut self) -> Result<Vec<(String, f64)>> {
        self.finish()?;
        let Some(profiler) = self.profiler.take().filter(Profiler::is_complete) else {
            return Ok(Vec::new());
        };
        self.with_encoder(|encoder| profiler.resolve(encoder))?;
        let timestamps = self.read(&[profiler.timestamps()])?.wait()?;
        Ok(profiler.into_kernel_times(&self.gpu, &timestamps))
    }
}
