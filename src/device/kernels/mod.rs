//! Lowers operations to shader launches. Nothing here knows wgpu, so one copy serves every wgpu
//! version, and every launch can be inspected without a device.

mod dense;
mod fused;
mod linear;
mod moves;
mod pass;
mod steps;
mod sums;
mod target;
#[cfg(test)]
mod tests;
mod tiles;
mod update;
mod vector;
mod windows;

use std::ops::Range;

use bytemuck::Pod;
#[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(unused_imports))]
pub(super) use target::{Matrices, Offers, Target};
pub(crate) use tiles::Tiles;

use super::op::Op;
use super::{Buffer, Source, Span};
use crate::Result;

/// The workgroups in a row of the grid. See `shaders/common/grid.wgsl`.
const GRID_WIDTH: usize = 1 << 15;
/// The threads in a workgroup of every kernel but the matrix product.
const THREADS: usize = 256;
/// Binding offsets are multiples of this many words, which suits every device.
pub(super) const ALIGNMENT: usize = 64;
/// The words that a kernel's arguments may take.
pub(super) const ARGS_WORDS: usize = 32;

/// Files to join, and the values of their overrides. Its entry point is `main`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shader {
    pub sources: Vec<Source>,
    pub overrides: Vec<(&'static str, u32)>,
}

impl Shader {
    /// The files that every kernel starts with, then `sources`.
    fn new(sources: &[Source]) -> Self {
        let sources = [&[wgsl!("common/grid"), wgsl!("common/math")], sources].concat();
        Self { sources, overrides: vec![("GRID_WIDTH", GRID_WIDTH as u32)] }
    }

    /// The same, with `team_sum`.
    fn reducing(sources: &[Source], target: Target) -> Self {
        let (reduction, reach) = target.reduction();
        Self::new(&[&reduction, sources].concat()).with("REACH", reach)
    }

    /// Puts a file that enables extensions before all others.
    fn enabling(mut self, source: Source) -> Self {
        self.sources.insert(0, source);
        self
    }

    fn with(mut self, name: &'static str, value: usize) -> Self {
        self.overrides.push((name, value as u32));
        self
    }

    pub fn text(&self) -> String {
        self.sources.iter().map(|source| source.text).collect()
    }

    /// The file that has its entry point.
    pub fn main(&self) -> &'static str {
        let main = self.sources.iter().find(|source| source.text.contains("fn main("));
        main.map_or("", |source| source.name.trim_start_matches("kernels/"))
    }

    pub fn label(&self) -> String {
        let names: Vec<_> = self.sources.iter().map(|source| source.name).collect();
        names.join(" + ")
    }
}

/// A storage binding in group 0.
#[derive(Clone)]
pub(super) struct Binding<'a> {
    pub slot: u32,
    pub buffer: &'a Buffer,
    pub window: Range<usize>,
    pub writable: bool,
}

impl<'a> Binding<'a> {
    fn read(slot: u32, buffer: &'a Buffer) -> Self {
        Self { slot, buffer, window: 0..buffer.len(), writable: false }
    }

    fn write(slot: u32, buffer: &'a Buffer) -> Self {
        Self { writable: true, ..Self::read(slot, buffer) }
    }
}

/// One dispatch. Group 1 holds `args` as a uniform and `table` as storage.
pub(super) struct Launch<'a> {
    pub shader: Shader,
    pub bindings: Vec<Binding<'a>>,
    /// If there is a table, the first word is replaced by the word at which it starts.
    pub args: Vec<u32>,
    pub table: Vec<u32>,
    groups: usize,
    /// The `Debug` forms of the arguments and of a formula's own, whose field names are compared
    /// with the shader's.
    #[cfg(test)]
    layout: (String, Option<String>),
}

impl<'a> Launch<'a> {
    fn new<A>(shader: Shader, bindings: Vec<Binding<'a>>, args: &A, groups: usize) -> Self
    where
        A: Pod + std::fmt::Debug,
    {
        Self {
            shader,
            bindings,
            args: bytemuck::pod_collect_to_vec(bytemuck::bytes_of(args)),
            table: Vec::new(),
            groups,
            #[cfg(test)]
            layout: (format!("{args:?}"), None),
        }
    }

    fn with_hyper(self, _hyper: &super::Hyper) -> Self {
        Self {
            #[cfg(test)]
            layout: (self.layout.0, Some((_hyper.layout)())),
            ..self
        }
    }

    pub fn grid(&self) -> [u32; 2] {
        [self.groups.min(GRID_WIDTH) as u32, self.groups.div_ceil(GRID_WIDTH) as u32]
    }
}

/// What the GPU does for an operation.
pub(super) enum Command<'a> {
    Launch(Launch<'a>),
    Clear(Span<'a>),
    Copy { from: Span<'a>, to: Span<'a> },
}

/// A launch that binds the start of a buffer, and is never run.
pub(super) fn probe(start: Span<'_>) -> Launch<'_> {
    let mut launch = moves::drain(start, start);
    launch.bindings.iter_mut().for_each(|binding| binding.window = start.range());
    launch
}

/// Whether a composite operation has a kernel of its own.
pub(super) fn fuses(op: &Op<'_, '_>, target: Target) -> bool {
    match op {
        Op::Pass(op) => pass::fits(op),
        Op::Steps(op) => steps::fit(op, target),
        _ => true,
    }
}

pub(super) fn lower<'a>(op: &'a Op<'_, '_>, target: Target) -> Result<Vec<Command<'a>>> {
    let launches = match op {
        Op::Clear(span) => return Ok(vec![Command::Clear(*span)]),
        Op::Copy { from, to } => return Ok(vec![Command::Copy { from: *from, to: *to }]),
        Op::Drain { from, to } => vec![moves::drain(*from, *to)],
        Op::SelectRows(op) => vec![moves::select_rows(op)],
        Op::Forward(op) => dense::forward(op, target),
        Op::Bend(op) => vec![dense::bend(op)],
        Op::Loss(op) => vec![dense::loss(op.scores, &op.scoring)],
        Op::InputGradient(op) => dense::input_gradient(op, target),
        Op::WeightGradient(op) => dense::weight_gradient(op, target),
        Op::Fused(op) => fused::fused(op, target),
        Op::Update(op) => update::update(op, target)?,
        Op::Product(op) => linear::product(op, target),
        Op::Sums(op) => sums::sums(op, target),
        Op::Line(op) => vec![linear::line(op, target)],
        Op::Map(op) => vec![vector::map(op, target)],
        Op::Settle(op) => vec![vector::settle(op, target)],
        Op::Spin(op) => vec![moves::spin(op)],
        Op::Pass(op) => pass::pass(op, target),
        Op::Steps(op) => steps::steps(op, target),
    };
    Ok(launches.into_iter().map(Command::Launch).collect())
}
