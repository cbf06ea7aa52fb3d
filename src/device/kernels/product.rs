//! Sharing a matrix product among workgroups.

use super::dense::{Args, Kernel, quads};
use super::tiles::Tile;
use super::{Binding, Launch, Shader, THREADS, Target, matrices};
use crate::device::{Buffer, Matrix, Source, padded};

/// The longest sum in one launch. Some drivers silently stop a thread after 65,535 loop
/// iterations, all loops counted together; sixteen terms take at most 33.
pub(super) const MAX_DEPTH: usize = 1 << 14;

/// The kernel of `out = a · b`.
pub(super) struct Product<'a> {
    pub kernel: Kernel<'a>,
    pub depth: usize,
    /// Whether `a`, `b` and `out` are in `f16`.
    halves: [bool; 3],
}

/// A workgroup takes one tile, over one of the parts of the sum.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub tile: Tile,
    pub parts: usize,
}

impl<'a> Product<'a> {
    pub fn new(form: Source, [a, b, out]: [Matrix<'a>; 3], depth: usize) -> Self {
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

    pub fn shape(&self) -> (usize, usize) {
        (self.kernel.args.rows as usize, self.kernel.args.cols as usize)
    }

    /// Takes the largest tile that fills the device, if need be by splitting the sum.
    pub fn plan(&self, scratch: Option<&Buffer>, target: Target) -> Plan {
        let (rows, cols) = self.shape();
        let room = scratch.map_or(0, Buffer::len) / (rows * padded(cols));
        let plan = |tile: Tile| Plan {
            tile,
            parts: target.tiles.parts(tile.count(rows, cols), self.depth, room),
        };
        let plans: Vec<_> = target.tiles.for_columns(cols).map(plan).collect();
        let fills = |plan: &&Plan| {
            plan.tile.rows < 2 * rows
                && plan.tile.count(rows, cols) * plan.parts >= target.tiles.fill
        };
        *plans.iter().find(fills).unwrap_or(&plans[plans.len() - 1])
    }

    /// The product alone, with nothing after it.
    pub fn plain(mut self, scratch: Option<&'a Buffer>, target: Target) -> Vec<Launch<'a>> {
        let in_halves = scratch.filter(|_| self.halves.contains(&true));
        if let Some(launches) = in_halves.and_then(|room| matrices::product(&self, room, target)) {
            return launches;
        }
        let plan = self.plan(scratch, target);
        if plan.parts == 1 {
            return self.launches(plan, wgsl!("kernels/dense/whole"));
        }
        self.kernel.bindings.push(Binding::write(6, scratch));
        self.launches(plan, wgsl!("kernels/dense/split"))
    }

    /// Its own files, then `sources`.
    pub fn shader(&self, tile: Tile, sources: &[Source]) -> Shader {
        let shader = Shader::new(&[&self.kernel.sources, sources].concat())
            .with("TILE_ROWS", tile.rows)
            .with("TILE_COLS", tile.cols);
        let own = self.kernel.overrides.iter();
        let shader = own.fold(shader, |shader, &(name, value)| shader.with(name, value));
        match self.halves {
            [false, false, _] => shader,
            [a, b, _] => shader.with("A_HALF", a.into()).with("B_HALF", b.into()),
        }
    }

    /// Adds up the parts that are bound at slot 6, and finishes the product.
    pub fn join(&self, tile: Tile, bindings: Vec<Binding<'a>>, args: &Args) -> Launch<'a> {
        let sources = [wgsl!("kernels/dense/split"), wgsl!("kernels/dense/join")];
        let (shader, (rows, cols)) = (self.shader(tile, &sources), self.shape());
        let groups = (rows * cols.div_ceil(4)).div_ceil(THREADS);
        Launch::new(shader.with("THREADS", THREADS), bindings, args, groups)
    }

    /// The launches for each stretch of the sum. The `delivery` is the file that takes a tile's sums.
    pub fn launches(&self, plan: Plan, delivery: Source) -> Vec<Launch<'a>> {
        let (Kernel { bindings, args, .. }, (rows, cols)) = (&self.kernel, self.shape());
        let shader = (self.shader(plan.tile, &[delivery, wgsl!("kernels/dense/registers")]))
            .with("TALL", (plan.tile == Tile::TALL).into());
        let mut launches = Vec::new();
        for first in (0..self.depth).step_by(plan.parts * MAX_DEPTH) {
            let end = self.depth.min(first + plan.parts * MAX_DEPTH);
            let args = Args {
                first: first as u32,
                end: end as u32,
                parts: plan.parts as u32,
                part_len: (end - first).div_ceil(plan.parts).next_multiple_of(32) as u32,
                part_rows: rows as u32,
                part_stride: cols.div_ceil(4) as u32,
                resumed: args.resumed | u32::from(first > 0),
                finished: args.finished & u32::from(end == self.depth),
                ..*args
            };
            let groups = plan.tile.count(rows, cols) * plan.parts;
            launches.push(Launch::new(shader.clone(), bindings.clone(), &args, groups));
            launches
                .extend((plan.parts > 1).then(|| self.join(plan.tile, bindings.clone(), &args)));
        }
        launches
    }
}
