//! Launches of `shaders/kernels/dense`.

use bytemuck::{Pod, Zeroable};

use super::product::{MAX_DEPTH, Plan, Product};
use super::tiles::Tile;
use super::{Binding, Launch, Shader, Target};
use crate::device::op::{Bend, Finish, Forward, InputGradient, Scoring, WeightGradient};
use crate::device::{Buffer, Matrix, Source, Span};

/// The loss kernel has a thread a row, and small workgroups spread a batch over the device.
const LOSS_THREADS: usize = 64;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Args {
    pub table: u32,
    pub layers: u32,
    pub rows: u32,
    pub cols: u32,
    pub first: u32,
    pub end: u32,
    pub parts: u32,
    pub part_len: u32,
    pub part_rows: u32,
    pub part_stride: u32,
    pub a: u32,
    pub a_stride: u32,
    pub b: u32,
    pub b_stride: u32,
    pub out: u32,
    pub out_stride: u32,
    pub resumed: u32,
    pub finished: u32,
    pub gathered: u32,
    pub order: u32,
    pub target_order: u32,
    pub target_width: u32,
    pub losses: u32,
    pub coefficients: u32,
    pub addend: u32,
    pub scale: f32,
    pub shape: f32,
    pub gain: f32,
}

/// A dense kernel being put together.
pub(super) struct Kernel<'a> {
    pub sources: Vec<Source>,
    pub bindings: Vec<Binding<'a>>,
    pub overrides: Vec<(&'static str, usize)>,
    pub args: Args,
}

/// The file that defines `Stored`.
pub(super) fn format(half: bool) -> Source {
    if half { wgsl!("formats/half") } else { wgsl!("formats/single") }
}

/// A matrix's start and stride in fours of values.
pub(super) fn quads(matrix: Matrix<'_>) -> (u32, u32) {
    ((matrix.start / 4) as u32, (matrix.stride / 4) as u32)
}

impl<'a> Kernel<'a> {
    pub fn writing(out: Matrix<'a>) -> Self {
        let mut args = Args { rows: out.rows as u32, cols: out.cols as u32, ..Args::zeroed() };
        (args.out, args.out_stride) = quads(out);
        let sources =
            vec![wgsl!("kernels/dense/args"), format(out.half), wgsl!("kernels/dense/output")];
        Self { sources, bindings: vec![Binding::write(2, out.buffer)], overrides: Vec::new(), args }
    }

    fn aim_at(&mut self, targets: &'a Buffer, width: usize, order: Span<'a>) {
        self.sources.push(wgsl!("kernels/dense/targets"));
        self.bindings.extend([Binding::read(5, targets), Binding::read(6, order.buffer)]);
        (self.args.target_order, self.args.target_width) = (order.start as u32, width as u32);
    }

    pub fn score(&mut self, scoring: &Scoring<'a>) {
        self.aim_at(scoring.targets, scoring.target_width, scoring.order);
        self.sources.push(wgsl!("kernels/dense/scoring"));
        self.sources.extend(scoring.kernel.sources);
        self.bindings.push(Binding::write(7, scoring.losses.buffer));
        self.args.losses = scoring.losses.start as u32;
        self.args.scale = scoring.scale;
        self.args.shape = scoring.kernel.shape;
    }
}

pub(super) fn forward<'a>(op: &Forward<'a>, target: Target) -> Vec<Launch<'a>> {
    let input = op.gather.map_or(op.input, |from| Matrix { buffer: from.table, ..op.input });
    let form = wgsl!("kernels/dense/forward");
    let mut product = Product::new(form, [input, op.weights, op.output], op.input.cols);
    let kernel = &mut product.kernel;
    if let Some(from) = op.gather {
        kernel.sources.push(wgsl!("kernels/dense/input_gathered"));
        kernel.bindings.push(Binding::read(3, from.order.buffer));
        kernel.bindings.push(Binding::write(4, op.input.buffer));
        kernel.args.order = from.order.start as u32;
        kernel.args.gathered = quads(op.input).0;
    } else {
        kernel.sources.push(wgsl!("kernels/dense/input_plain"));
    }
    kernel.args.resumed = op.accumulate.into();
    kernel.args.finished = (!matches!(op.finish, Finish::Later)).into();
    if let Finish::Times(slopes) = op.finish {
        kernel.sources.push(wgsl!("kernels/dense/finish_times"));
        kernel.bindings.push(Binding::read(5, slopes));
        return product.plain(op.scratch, target);
    }
    if let Finish::Activate { kernel: activation, slopes } = op.finish {
        let finish = wgsl!("kernels/dense/finish_activation");
        kernel.sources.extend([wgsl!("common/activation"), activation.source, finish]);
        kernel.bindings.push(Binding::write(5, slopes));
        return product.plain(op.scratch, target);
    }
    kernel.sources.push(wgsl!("kernels/dense/finish_scores"));
    let Finish::Loss(scoring) = &op.finish else { return product.plain(op.scratch, target) };
    // With the gather too there would be nine storage bindings, one more than every device has.
    let is_whole = op.gather.is_none() && product.plan(op.scratch, target).parts == 1;
    match Tile::spanning(op.output.cols) {
        Some(tile) if is_whole && op.input.cols <= MAX_DEPTH => {
            product.kernel.score(scoring);
            product.launches(Plan { tile, parts: 1 }, wgsl!("kernels/dense/scored"))
        }
        _ => {
            let mut launches = product.plain(op.scratch, target);
            launches.push(loss(op.output, scoring));
            launches
        }
    }
}

pub(super) fn loss<'a>(scores: Matrix<'a>, scoring: &Scoring<'a>) -> Launch<'a> {
    let mut kernel = Kernel::writing(scores);
    kernel.score(scoring);
    kernel.sources.push(wgsl!("kernels/dense/loss"));
    let shader = Shader::new(&kernel.sources).with("THREADS", LOSS_THREADS);
    Launch::new(shader, kernel.bindings, &kernel.args, scores.rows.div_ceil(LOSS_THREADS))
}

pub(super) fn bend<'a>(op: &Bend<'a>) -> Launch<'a> {
    let mut kernel = Kernel::writing(op.tangents);
    kernel.aim_at(op.targets, op.target_width, op.order);
    kernel.sources.extend([op.kernel.bend_source, wgsl!("kernels/dense/bend")]);
    kernel.bindings.push(Binding::read(0, op.scores.buffer));
    (kernel.args.a, kernel.args.a_stride) = quads(op.scores);
    (kernel.args.scale, kernel.args.shape) = (op.scale, op.kernel.shape);
    let shader = Shader::new(&kernel.sources).with("THREADS", LOSS_THREADS);
    Launch::new(shader, kernel.bindings, &kernel.args, op.scores.rows.div_ceil(LOSS_THREADS))
}

pub(super) fn input_gradient<'a>(op: &InputGradient<'a>, target: Target) -> Vec<Launch<'a>> {
    let form = wgsl!("kernels/dense/input_gradient");
    let mut product = Product::new(form, [op.deltas, op.weights, op.output], op.deltas.cols);
    let kernel = &mut product.kernel;
    kernel.bindings.push(Binding::read(5, op.slopes));
    kernel.args.resumed = op.accumulate.into();
    kernel.args.finished = op.slopes.is_some().into();
    product.plain(op.scratch, target)
}

pub(super) fn weight_gradient<'a>(op: &WeightGradient<'a>, target: Target) -> Vec<Launch<'a>> {
    let form = wgsl!("kernels/dense/weight_gradient");
    let mut product = Product::new(form, [op.input, op.deltas, op.gradient], op.input.rows);
    (product.kernel.args.resumed, product.kernel.args.gain) = (op.accumulate.into(), op.gain);
    product.plain(op.scratch, target)
}
