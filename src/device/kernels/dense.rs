//! Launches of `shaders/kernels/dense`.

use bytemuck::{Pod, Zeroable};

use super::tiles::Tile;
use super::{Binding, Launch, Matrices, Shader, THREADS, Target};
use crate::device::op::{Bend, Finish, Forward, InputGradient, Scoring, WeightGradient};
use crate::device::{Buffer, Matrix, Source, Span, padded};

/// The longest sum in one launch. Some drivers silently stop a thread after 65,535 loop
/// iterations, all loops counted together; sixteen terms take at most 33.
pub(super) const MAX_DEPTH: usize = 1 << 14;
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
    pub scale: f32,
    pub shape: f32,
    pub gain: f32,
}

/// A dense kernel being put together.
pub(super) struct Kernel<'a> {
    pub sources: Vec<Source>,
    pub bindings: Vec<Binding<'a>>,
    pub args: Args,
}

/// The file that defines `Stored`.
pub(super) fn format(half: bool) -> Source {
    if half { wgsl!("formats/half") } else { wgsl!("formats/single") }
}

/// A matrix's start and stride in fours of values.
fn quads(matrix: Matrix<'_>) -> (u32, u32) {
    ((matrix.start / 4) as u32, (matrix.stride / 4) as u32)
}

impl<'a> Kernel<'a> {
    fn writing(out: Matrix<'a>) -> Self {
        let mut args = Args { rows: out.rows as u32, cols: out.cols as u32, ..Args::zeroed() };
        (args.out, args.out_stride) = quads(out);
        let sources =
            vec![wgsl!("kernels/dense/args"), format(out.half), wgsl!("kernels/dense/output")];
        Self { sources, bindings: vec![Binding::write(2, out.buffer)], args }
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

/// The kernel of `out = a · b`.
struct Product<'a> {
    kernel: Kernel<'a>,
    depth: usize,
    /// Whether `a`, `b` and `out` are in `f16`.
    halves: [bool; 3],
}

/// How a product is shared among workgroups.
#[derive(Clone, Copy)]
struct Plan {
    tile: Tile,
    parts: usize,
    matrices: Option<Matrices>,
}

impl<'a> Product<'a> {
    fn new(form: Source, [a, b, out]: [Matrix<'a>; 3], depth: usize) -> Self {
        let mut kernel = Kernel::writing(out);
        let operands = match a.half || b.half {
            true => wgsl!("kernels/dense/operands_mixed"),
            false => wgsl!("kernels/dense/operands_single"),
        };
        kernel.sources.extend([operands, wgsl!("kernels/dense/product"), form]);
        kernel.bindings.extend([Binding::read(0, a.buffer), Binding::read(1, b.buffer)]);
        (kernel.args.a, kernel.args.a_stride) = quads(a);
        (kernel.args.b, kernel.args.b_stride) = quads(b);
        (kernel.args.finished, kernel.args.gain) = (1, 1.0);
        Self { kernel, depth, halves: [a.half, b.half, out.half] }
    }

    fn shape(&self) -> (usize, usize) {
        (self.kernel.args.rows as usize, self.kernel.args.cols as usize)
    }

    /// Takes the largest tile that fills the device, if need be by splitting the sum.
    fn plan(&self, scratch: Option<&Buffer>, target: Target) -> Plan {
        let (rows, cols) = self.shape();
        let room = scratch.map_or(0, Buffer::len) / (rows * padded(cols));
        let matrices = target.offers.matrices.filter(|_| self.halves.contains(&true));
        let plan = |tile: Tile| {
            let parts = target.tiles.parts(tile.count(rows, cols), self.depth, room);
            Plan { tile, parts, matrices }
        };
        if let Some(Matrices { side, .. }) = matrices {
            return plan(Tile { rows: 4 * side, cols: 4 * side });
        }
        let plans: Vec<_> = target.tiles.for_columns(cols).map(plan).collect();
        let fills = |plan: &&Plan| {
            plan.tile.rows < 2 * rows
                && plan.tile.count(rows, cols) * plan.parts >= target.tiles.fill
        };
        *plans.iter().find(fills).unwrap_or(&plans[plans.len() - 1])
    }

    /// The product alone, with nothing after it.
    fn plain(mut self, scratch: Option<&'a Buffer>, target: Target) -> Vec<Launch<'a>> {
        let plan = self.plan(scratch, target);
        self.kernel.sources.push(wgsl!("kernels/dense/after_nothing"));
        self.kernel
            .bindings
            .extend(scratch.filter(|_| plan.parts > 1).map(|s| Binding::write(6, s)));
        self.launches(plan)
    }

    fn shader(&self, plan: Plan, main: Source) -> Shader {
        let delivery = if plan.parts > 1 {
            wgsl!("kernels/dense/split")
        } else {
            wgsl!("kernels/dense/whole")
        };
        let shader = Shader::new(&[&self.kernel.sources[..], &[delivery, main]].concat())
            .with("TILE_ROWS", plan.tile.rows)
            .with("TILE_COLS", plan.tile.cols);
        match self.halves {
            [false, false, _] => shader,
            [a, b, _] => shader.with("A_HALF", a.into()).with("B_HALF", b.into()),
        }
    }

    /// The launches for each stretch of the sum.
    fn launches(&self, plan: Plan) -> Vec<Launch<'a>> {
        let (Kernel { bindings, args, .. }, (rows, cols)) = (&self.kernel, self.shape());
        let shader = match plan.matrices {
            Some(Matrices { side, subgroup }) => self
                .shader(plan, wgsl!("kernels/dense/matrices"))
                .enabling(if side == 8 {
                    wgsl!("formats/matrices_8")
                } else {
                    wgsl!("formats/matrices_16")
                })
                .with("THREADS", 4 * subgroup),
            None => self
                .shader(plan, wgsl!("kernels/dense/registers"))
                .with("TALL", (plan.tile == Tile::TALL).into()),
        };
        let mut launches = Vec::new();
        for first in (0..self.depth).step_by(plan.parts * MAX_DEPTH) {
            let end = self.depth.min(first + plan.parts * MAX_DEPTH);
            let args = Args {
                first: first as u32,
                end: end as u32,
                parts: plan.parts as u32,
                part_len: (end - first).div_ceil(plan.parts).next_multiple_of(32) as u32,
                resumed: args.resumed | u32::from(first > 0),
                finished: args.finished & u32::from(end == self.depth),
                ..*args
            };
            let groups = plan.tile.count(rows, cols) * plan.parts;
            launches.push(Launch::new(shader.clone(), bindings.clone(), &args, groups));
            if plan.parts > 1 {
                let join = self.shader(plan, wgsl!("kernels/dense/join")).with("THREADS", THREADS);
                let groups = (rows * cols.div_ceil(4)).div_ceil(THREADS);
                launches.push(Launch::new(join, bindings.clone(), &args, groups));
            }
        }
        launches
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
            product.kernel.sources.push(wgsl!("kernels/dense/after_loss"));
            product.launches(Plan { tile, parts: 1, matrices: None })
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
    // An unfinished sum never reads its slopes, but the slot must hold something.
    kernel.bindings.push(Binding::read(5, op.slopes.unwrap_or(op.deltas.buffer)));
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
