//! Launches of `shaders/kernels/fused`.

use bytemuck::{Pod, Zeroable};

use super::dense::{Args, Kernel, format};
use super::{Binding, Launch, Shader, Target};
use crate::device::op::{Fused, FusedInput, Narrow};
use crate::device::padded;

/// The loop iterations that a thread may take. Some drivers silently stop it after 65,535.
const BUDGET: usize = 1 << 15;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Layer {
    weights: u32,
    inputs: u32,
    units: u32,
    held: u32,
}

pub(super) fn fused<'a>(op: &Fused<'a>, target: Target) -> Vec<Launch<'a>> {
    let (first, last) = (op.layers[0], op.layers[op.layers.len() - 1]);
    let (widest, held, scored) = Narrow::on_chip(op.layers);
    let words = if op.half { 2 } else { 4 } * held + 4 * scored;
    let (share, threads) = (op.parts.rows.div_ceil(op.parts.count), target.tiles.fused_threads);
    let fitting = (target.offers.on_chip.min(target.tiles.fused_words()) / words / 4 * 4).max(4);
    let rows =
        if share <= 2 { share } else { padded(share).min(target.tiles.fused_rows).min(fitting) };
    // A thread takes as many rows as still leave three threads in four some of the widest layer.
    let quads = op.layers.iter().map(|layer| layer.units.div_ceil(4)).max().unwrap_or(1);
    let is_busy =
        |span: &usize| rows.is_multiple_of(*span) && 4 * (rows / span * quads) >= 3 * threads;
    let span = [4, 2].into_iter().find(is_busy).unwrap_or(1);
    let part_len = op.scoring.order.len.div_ceil(op.parts.count);

    let mut kernel = Kernel {
        sources: vec![wgsl!("kernels/dense/args"), format(op.half), wgsl!("common/activation")],
        bindings: vec![Binding::read(1, op.weights), Binding::write(2, &op.parts.planes)],
        overrides: Vec::new(),
        args: Args {
            layers: op.layers.len() as u32,
            rows: op.scoring.order.len as u32,
            cols: last.units as u32,
            part_len: part_len as u32,
            a_stride: first.inputs.div_ceil(4) as u32,
            b: (first.start / 4) as u32,
            out_stride: (op.parts.len / 4) as u32,
            resumed: op.accumulate.into(),
            gain: op.gain,
            ..Args::zeroed()
        },
    };
    kernel.score(&op.scoring);
    let (input, bindings) = match op.input {
        FusedInput::Table(table) => {
            (wgsl!("kernels/fused/from_table"), vec![Binding::read(0, table)])
        }
        FusedInput::Hidden { values, slopes } => (
            wgsl!("kernels/fused/from_hidden"),
            vec![Binding::write(0, values), Binding::read(3, slopes)],
        ),
    };
    kernel.sources.extend([op.activation.source, input, wgsl!("kernels/fused/pass")]);
    kernel.bindings.extend(bindings);
    let shader = Shader::new(&kernel.sources)
        .with_constant("SPAN", span)
        .with("THREADS", threads)
        .with("ROWS", rows)
        .with("HELD", rows * held)
        .with("SCORED", rows * scored);

    let layer = |next: &mut usize, layer: &Narrow| {
        let held = std::mem::replace(next, *next + rows * Narrow::pitch(layer.units)) as u32;
        let [weights, inputs, units] =
            [layer.start / 4, layer.inputs, layer.units].map(|n| n as u32);
        Some(Layer { weights, inputs, units, held })
    };
    let table: Vec<_> = op.layers.iter().scan(rows * widest, layer).collect();
    let at_once = rows * (BUDGET / iterations(op.layers, [rows, span], threads)).max(1);
    let launch = |done: usize| {
        let (first, end) = (done as u32, part_len.min(done + at_once) as u32);
        let args = Args { first, end, ..kernel.args };
        let launch = Launch::new(shader.clone(), kernel.bindings.clone(), &args, op.parts.count);
        Launch { table: bytemuck::cast_slice(&table).to_vec(), ..launch }
    };
    (0..part_len).step_by(at_once).map(launch).collect()
}

/// A bound on a thread's loop iterations for one tile.
fn iterations(layers: &[Narrow], [rows, span]: [usize; 2], threads: usize) -> usize {
    let turns = |items: usize| items.div_ceil(threads) + 1;
    let of_layer = |layer: &Narrow| {
        let [inputs, units] = [layer.inputs, layer.units].map(|width| width.div_ceil(4));
        2 * turns(rows * inputs)
            + turns(rows / span * units) * (inputs + 3) * (span + 2)
            + turns(rows / span * inputs) * (units + 3) * (span + 2)
            + turns((inputs + 1) * units) * (rows + 7)
    };
    let outputs = layers[layers.len() - 1].units;
    layers.iter().map(of_layer).sum::<usize>() + turns(rows) * (outputs + 9)
}
