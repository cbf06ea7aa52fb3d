//! Launches of `shaders/kernels/dense`.

use bytemuck::{Pod, Zeroable};

use super::tiles::Tile;
use super::{Binding, Launch, Shader, Target};
use crate::device::op::{Finish, Forward, InputGradient, Scoring, WeightGradient};
use crate::device::{Matrix, Source};

/// The longest sum in one launch. Some drivers silently stop a thread after 65,535 loop
/// iterations, all loops counted together; sixteen terms take at most fourteen.
pub(super) const MAX_DEPTH: usize = 1 << 16;
/// The loss kernel has a thread a row, and small workgroups spread a batch over the device.
const LOSS_THREADS: usize = 64;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Args {
    rows: u32,
    cols: u32,
    first: u32,
    end: u32,
    a: u32,
    a_stride: u32,
    b: u32,
    b_stride: u32,
    out: u32,
    out_stride: u32,
    resumed: u32,
    finished: u32,
    gathered: u32,
    order: u32,
    target_order: u32,
    target_width: u32,
    losses: u32,
    scale: f32,
    shape: f32,
}

/// A dense kernel being put together.
#[derive(Clone)]
struct Kernel<'a> {
    sources: Vec<Source>,
    bindings: Vec<Binding<'a>>,
    args: Args,
}

/// A matrix's start and stride in `vec4`s.
fn quads(matrix: Matrix<'_>) -> (u32, u32) {
    ((matrix.start / 4) as u32, (matrix.stride / 4) as u32)
}

impl<'a> Kernel<'a> {
    fn writing(out: Matrix<'a>) -> Self {
        let mut args = Args { rows: out.rows as u32, cols: out.cols as u32, ..Args::zeroed() };
        (args.out, args.out_stride) = quads(out);
        let bindings = vec![Binding::write(2, out.buffer)];
        Self { sources: vec![wgsl!("kernels/dense/args")], bindings, args }
    }

    fn product(form: Source, a: Matrix<'a>, b: Matrix<'a>, out: Matrix<'a>) -> Self {
        let mut kernel = Self::writing(out);
        kernel.sources.extend([wgsl!("kernels/dense/gemm"), form]);
        kernel.bindings.extend([Binding::read(0, a.buffer), Binding::read(1, b.buffer)]);
        (kernel.args.a, kernel.args.a_stride) = quads(a);
        (kernel.args.b, kernel.args.b_stride) = quads(b);
        kernel.args.finished = 1;
        kernel
    }

    fn score(&mut self, scoring: &Scoring<'a>) {
        self.sources.push(wgsl!("kernels/dense/scoring"));
        self.sources.extend(scoring.kernel.sources);
        self.bindings.extend([
            Binding::read(5, scoring.targets),
            Binding::read(6, scoring.order.buffer),
            Binding::write(7, scoring.losses.buffer),
        ]);
        self.args.target_order = scoring.order.start as u32;
        self.args.target_width = scoring.target_width as u32;
        self.args.losses = scoring.losses.start as u32;
        self.args.scale = scoring.scale;
        self.args.shape = scoring.kernel.shape;
    }

    fn tile(&self, target: Target) -> Tile {
        Tile::choose(target.class, self.args.rows as usize, self.args.cols as usize)
    }

    /// The product alone, with nothing after it.
    fn plain(mut self, depth: usize, target: Target) -> Vec<Launch<'a>> {
        self.sources.push(wgsl!("kernels/dense/after_nothing"));
        self.launches(depth, self.tile(target))
    }

    /// A launch for each stretch of a sum of `depth` terms.
    fn launches(&self, depth: usize, tile: Tile) -> Vec<Launch<'a>> {
        let shader =
            Shader::new(&self.sources).with("TILE_ROWS", tile.rows).with("TILE_COLS", tile.cols);
        let groups = tile.count(self.args.rows as usize, self.args.cols as usize);
        let launch = |first: usize| {
            let end = depth.min(first + MAX_DEPTH);
            let args = Args {
                first: first as u32,
                end: end as u32,
                resumed: self.args.resumed | u32::from(first > 0),
                finished: self.args.finished & u32::from(end == depth),
                ..self.args
            };
            Launch::new(shader.clone(), self.bindings.clone(), &args, groups)
        };
        (0..depth).step_by(MAX_DEPTH).map(launch).collect()
    }
}

pub(super) fn forward<'a>(op: &Forward<'a>, target: Target) -> Vec<Launch<'a>> {
    let input = op.gather.map_or(op.input, |from| Matrix { buffer: from.table, ..op.input });
    let mut kernel = Kernel::product(wgsl!("kernels/dense/forward"), input, op.weights, op.output);
    if let Some(from) = op.gather {
        kernel.sources.push(wgsl!("kernels/dense/input_gathered"));
        kernel.bindings.push(Binding::read(3, from.order.buffer));
        kernel.bindings.push(Binding::write(4, op.input.buffer));
        kernel.args.order = from.order.start as u32;
        kernel.args.gathered = quads(op.input).0;
    } else {
        kernel.sources.push(wgsl!("kernels/dense/input_plain"));
    }
    let depth = op.input.cols;
    if let Finish::Activate { kernel: activation, slopes } = op.finish {
        kernel.sources.extend([wgsl!("kernels/dense/finish_activation"), activation.source]);
        kernel.bindings.push(Binding::write(5, slopes));
        return kernel.plain(depth, target);
    }
    kernel.sources.push(wgsl!("kernels/dense/finish_scores"));
    let Finish::Loss(scoring) = &op.finish else { return kernel.plain(depth, target) };
    // With the gather too there would be nine storage bindings, one more than every device has.
    match Tile::spanning(op.output.cols) {
        Some(tile) if depth <= MAX_DEPTH && op.gather.is_none() => {
            kernel.score(scoring);
            kernel.sources.push(wgsl!("kernels/dense/after_loss"));
            kernel.launches(depth, tile)
        }
        _ => {
            let mut launches = kernel.plain(depth, target);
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

pub(super) fn input_gradient<'a>(op: &InputGradient<'a>, target: Target) -> Vec<Launch<'a>> {
    let form = wgsl!("kernels/dense/input_gradient");
    let mut kernel = Kernel::product(form, op.deltas, op.weights, op.output);
    // An unfinished sum never reads its slopes, but the slot must hold something.
    kernel.bindings.push(Binding::read(5, op.slopes.unwrap_or(op.deltas.buffer)));
    kernel.args.resumed = op.accumulate.into();
    kernel.args.finished = op.slopes.is_some().into();
    kernel.plain(op.deltas.cols, target)
}

pub(super) fn weight_gradient<'a>(op: &WeightGradient<'a>, target: Target) -> Vec<Launch<'a>> {
    let form = wgsl!("kernels/dense/weight_gradient");
    let mut kernel = Kernel::product(form, op.input, op.deltas, op.gradient);
    kernel.args.resumed = op.accumulate.into();
    kernel.plain(op.input.rows, target)
}
