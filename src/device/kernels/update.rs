//! Launches of `shaders/kernels/update`: one for each set of bindings that the tensors need.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::windows::Windows;
use super::{Binding, Launch, Shader, THREADS, Target};
use crate::device::op::{Bank, CHUNK, Guard, Operands, Update};
use crate::device::{Source, padded};
use crate::{Error, Result};

const _: () = assert!(CHUNK == 4 * THREADS);

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Walk {
    table: u32,
    pieces: u32,
    groups: u32,
    first_partial: u32,
    scale: f32,
    clip: f32,
    parts: u32,
    parts_from: u32,
    part_len: u32,
    unused_0: u32,
    unused_1: u32,
    unused_2: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Piece {
    first_group: u32,
    pub len: u32,
    pub values: u32,
    gradient: u32,
    state: u32,
    clock: u32,
    mask: u32,
    column: u32,
    width: u32,
    lr: f32,
    decay: f32,
    pull: f32,
    shrink: f32,
    deviation: f32,
    rank: u32,
    first: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct MeasureArgs {
    walk: Walk,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct JudgeArgs {
    partials: u32,
    max_norm: f32,
    skip_non_finite: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct StepArgs {
    walk: Walk,
    plane: u32,
    average_after: u32,
    average_weight: f32,
    seed: u32,
    hyper: [f32; 8],
}

/// The pieces that share their bindings, and so a dispatch.
struct Batch<'a> {
    values: Binding<'a>,
    gradient: Binding<'a>,
    mask: Binding<'a>,
    bank: &'a Bank,
    pieces: Vec<Piece>,
    groups: usize,
    aligned: bool,
}

pub(super) fn update<'a>(op: &'a Update<'_, '_>, target: Target) -> Result<Vec<Launch<'a>>> {
    let batches = batches(op, target.binding)?;
    let mut launches = Vec::new();
    if let Some(guard) = &op.guard {
        let mut partials = 0;
        for batch in &batches {
            launches.push(batch.measure(op, guard, partials, target));
            partials += batch.groups;
        }
        launches.push(judge(guard, partials, target));
    }
    launches.extend(batches.iter().map(|batch| batch.step(op, target)));
    Ok(launches)
}

fn batches<'a>(op: &'a Update<'_, '_>, binding: usize) -> Result<Vec<Batch<'a>>> {
    let mut batches: Vec<Batch<'a>> = Vec::new();
    let mut by_bindings = HashMap::default();
    for tensor in op.tensors.iter() {
        let Operands::Device { values, gradient, mask } = tensor.operands else {
            return Err(Error::Buffer("host slices can be stepped only on the CPU backend".into()));
        };
        let windows = Windows::new([values, gradient], mask, binding)?;
        let width = mask.map_or(1, |mask| values.len / mask.len);
        let (pull, shrink) = op.decay.terms(tensor.lr, tensor.decay);
        let mut done = 0;
        for slab in tensor.slabs {
            for run in windows.cut(done..done + slab.len) {
                let ([x, g], m) = windows.bind(&run);
                let x_at = values.start + run.start - x.window.start;
                let g_at = gradient.start + run.start - g.window.start;
                let first_row =
                    mask.map_or(0, |mask| mask.start + run.start / width - m.window.start);
                let is_aligned = |bound: &Binding<'_>, at: usize| {
                    at.is_multiple_of(4) && at + padded(run.len()) <= bound.window.len()
                };
                // A mask in an operand's range is read in fours too.
                let is_shared = [&x, &g].iter().any(|operand| operand.range() == m.range());
                let rows_end = first_row + run.end.div_ceil(width) - run.start / width;
                let aligned = is_aligned(&x, x_at)
                    && is_aligned(&g, g_at)
                    && (!is_shared || padded(rows_end) <= m.window.len());
                let key = (x.range(), g.range(), m.range(), slab.bank.clocks.id());
                let index = *by_bindings.entry(key).or_insert(batches.len());
                if index == batches.len() {
                    batches.push(Batch {
                        values: x,
                        gradient: g,
                        mask: m,
                        bank: &slab.bank,
                        pieces: Vec::new(),
                        groups: 0,
                        aligned: true,
                    });
                }
                let batch = &mut batches[index];
                batch.pieces.push(Piece {
                    first_group: batch.groups as u32,
                    len: run.len() as u32,
                    values: x_at as u32,
                    gradient: g_at as u32,
                    state: ((slab.start + run.start - done) / 4) as u32,
                    clock: (slab.first_clock + (run.start - done) / CHUNK) as u32,
                    mask: first_row as u32,
                    column: (run.start % width) as u32,
                    width: width as u32,
                    lr: tensor.lr,
                    decay: tensor.decay,
                    pull,
                    shrink,
                    deviation: tensor.deviation,
                    rank: tensor.rank,
                    first: run.start as u32,
                });
                batch.groups += run.len().div_ceil(CHUNK);
                batch.aligned &= aligned;
            }
            done += slab.len;
        }
    }
    Ok(batches)
}

impl<'a> Batch<'a> {
    /// The files that find each piece's values and gradient.
    fn access(&self, op: &Update<'_, '_>) -> [Source; 3] {
        let access = match self.aligned {
            true => wgsl!("kernels/update/aligned"),
            false => wgsl!("kernels/update/unaligned"),
        };
        let gradient = match op.parts {
            Some(_) => wgsl!("kernels/update/in_parts"),
            None => wgsl!("kernels/update/whole"),
        };
        [wgsl!("kernels/update/pieces"), access, gradient]
    }

    fn walk(&self, op: &Update<'_, '_>) -> Walk {
        let (parts, part_len) = op.parts.map_or((0, 0), |parts| (parts.count, parts.len));
        Walk {
            parts: parts as u32,
            parts_from: (self.gradient.window.len() - part_len) as u32,
            part_len: part_len as u32,
            pieces: self.pieces.len() as u32,
            groups: self.groups as u32,
            scale: op.scale,
            clip: op.clip_value.unwrap_or_default(),
            ..Walk::zeroed()
        }
    }

    /// Adds what every kernel on pieces has.
    fn launch<A: Pod + std::fmt::Debug>(
        &self,
        op: &'a Update<'_, '_>,
        shader: Shader,
        mut bindings: Vec<Binding<'a>>,
        args: &A,
    ) -> Launch<'a> {
        // Operands in one range are reached through the first one's binding.
        let operands = [&self.values, &self.gradient, &self.mask];
        let slots = operands.map(|own| {
            operands.iter().find(|first| first.range() == own.range()).unwrap_or(&own).slot
        });
        bindings.extend(operands.into_iter().zip(slots).map(|(own, slot)| {
            if slot == own.slot { own.clone() } else { Binding::write(own.slot, None) }
        }));
        bindings.extend(op.parts.map(|parts| Binding::read(7, &parts.planes)));
        let shader = shader
            .with("GRADIENT_BINDING", slots[1] as usize)
            .with("MASK_BINDING", slots[2] as usize)
            .with("MASKED", self.mask.buffer.is_some().into())
            .with("CLIPPED", op.clip_value.is_some().into());
        let launch = Launch::new(shader, bindings, args, self.groups);
        Launch { table: bytemuck::cast_slice(&self.pieces).to_vec(), ..launch }
    }

    fn measure(
        &self,
        op: &'a Update<'_, '_>,
        guard: &Guard<'a>,
        first_partial: usize,
        target: Target,
    ) -> Launch<'a> {
        let sources = [wgsl!("kernels/update/partials"), wgsl!("kernels/update/measure")];
        let bindings = vec![Binding::write(6, guard.partials)];
        let args =
            MeasureArgs { walk: Walk { first_partial: first_partial as u32, ..self.walk(op) } };
        let shader = Shader::reducing(&[&self.access(op)[..], &sources].concat(), target);
        self.launch(op, shader.with("THREADS", THREADS), bindings, &args)
    }

    fn step(&self, op: &'a Update<'_, '_>, target: Target) -> Launch<'a> {
        let sources = [
            wgsl!("common/rule"),
            op.rule.source,
            wgsl!("kernels/update/verdict"),
            wgsl!("kernels/update/noise"),
            wgsl!("kernels/update/step"),
        ];
        let shader = Shader::new(&[&self.access(op)[..], &sources].concat())
            .with("THREADS", target.tiles.update_threads)
            .with("CHUNK", CHUNK)
            .with("MOMENTS", op.rule.moments.len())
            .with("VARIANT", op.rule.variant as usize)
            .with("GUARDED", op.guard.is_some().into())
            .with("NOISY", op.noise.is_some().into())
            .with("AVERAGED", op.average.is_some().into())
            .with("ZEROED", op.zero.into());
        let bindings = vec![
            Binding::write(3, &self.bank.moments),
            Binding::write(4, &self.bank.clocks),
            Binding::write(5, op.guard.map(|guard| guard.verdict)),
        ];
        let args = StepArgs {
            walk: self.walk(op),
            plane: (self.bank.plane / 4) as u32,
            average_after: op.average.map_or(0, |average| average.after),
            average_weight: op.average.map_or(0.0, |average| average.weight),
            seed: op.noise.unwrap_or(0),
            hyper: op.rule.hyper,
        };
        self.launch(op, shader, bindings, &args)
    }
}

fn judge<'a>(guard: &Guard<'a>, partials: usize, target: Target) -> Launch<'a> {
    let sources = [
        wgsl!("kernels/update/partials"),
        wgsl!("kernels/update/verdict"),
        wgsl!("kernels/update/judge"),
    ];
    Launch::new(
        Shader::reducing(&sources, target).with("THREADS", THREADS),
        vec![Binding::write(5, guard.verdict), Binding::write(6, guard.partials)],
        &JudgeArgs {
            partials: partials as u32,
            max_norm: guard.max_norm.unwrap_or_default(),
            skip_non_finite: guard.skip_non_finite.into(),
        },
        1,
    )
}
