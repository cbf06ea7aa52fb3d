//! Launches of `shaders/kernels/linear` that give a value for each column.

use super::linear::{Args, BUDGET, DEFERRAL, bind_list, row_steps};
use super::{Binding, Launch, Shader, Target};
use crate::device::Source;
use crate::device::op::{Sums, board};

/// The most rows that one thread sums.
const LONGEST_PART: usize = 2 * BUDGET;
/// A whole table is cut into parts of at least this many rows, to fill a device.
const SHORTEST_PART: usize = 512;

pub(super) fn sums<'a>(op: &Sums<'a>, target: Target) -> Vec<Launch<'a>> {
    let args = Args {
        width: op.tables[0].width as u32,
        x: op.ridge.map_or(0, |(_, x)| x.start as u32),
        penalized: op.ridge.map_or(0, |(_, x)| x.len as u32),
        l2: op.ridge.map_or(0.0, |(l2, _)| l2),
        scale: op.scale,
        ..Args::new(op.list, op.classes(), op.out)
    };
    if op.tables[0].sparse.is_some() { sparse(op, args, target) } else { dense(op, args, target) }
}

fn shader(op: &Sums<'_>, sources: &[Source]) -> Shader {
    Shader::new(&[&[wgsl!("kernels/linear/args")], sources].concat())
        .with("LISTED", op.list.is_some().into())
}

/// The bindings of `result.wgsl`, then `others`.
fn with_result<'a>(op: &Sums<'a>, others: &[Binding<'a>]) -> Vec<Binding<'a>> {
    let x = op.ridge.map_or(op.coefficients.buffer, |(_, x)| x.buffer);
    [
        &[
            Binding::read(2, x),
            Binding::write(3, op.out.buffer),
            Binding::write(6, op.scratch.unwrap_or(op.out.buffer)),
        ],
        others,
    ]
    .concat()
}

fn dense<'a>(op: &Sums<'a>, args: Args, target: Target) -> Vec<Launch<'a>> {
    let (mut launches, result, threads) =
        (Vec::new(), wgsl!("kernels/linear/result"), target.class.threads());
    // A batch is one part, so that its step takes no extra dispatch.
    let room = op
        .scratch
        .filter(|_| op.list.is_none())
        .map_or(1, |room| (room.len() / op.out.len).clamp(1, 256));
    for (table, rows, coefficients) in op.parts() {
        let (quads, lanes) = target.class.column_strip(rows);
        let bindings = [
            Binding::read(0, &table.entries),
            bind_list(op.list, &table.entries),
            Binding::read(5, coefficients.buffer),
        ];
        for skip in (0..rows).step_by(room * LONGEST_PART) {
            let slots = (rows - skip).min(room * LONGEST_PART);
            let parts = slots.div_ceil(SHORTEST_PART).min(room);
            let args = Args {
                slots: slots as u32,
                skip: skip as u32,
                u: (coefficients.start + skip * (coefficients.len / rows)) as u32,
                parts: parts as u32,
                accumulate: (!launches.is_empty()).into(),
                ..args
            };
            let sum = shader(op, &[result, wgsl!("kernels/linear/sum_dense")]);
            let sum = sum.with("QUADS", quads).with("LANES", lanes).with("GRAM", op.gram.into());
            let groups = (table.width / 4).div_ceil(quads) * op.classes() * parts;
            launches.push(Launch::new(sum, with_result(op, &bindings), &args, groups));
            if parts > 1 {
                let fold =
                    shader(op, &[result, wgsl!("kernels/linear/fold")]).with("THREADS", threads);
                launches.push(Launch::new(
                    fold,
                    with_result(op, &[]),
                    &args,
                    op.out.len.div_ceil(threads),
                ));
            }
        }
    }
    launches
}

fn sparse<'a>(op: &Sums<'a>, args: Args, target: Target) -> Vec<Launch<'a>> {
    let (threads, scratch) =
        (target.class.threads(), op.scratch.expect("room for fixed-point sums"));
    let fixed = |sources: &[Source], threads: usize| {
        shader(op, &[&[wgsl!("common/fixed"), wgsl!("kernels/linear/fixed")], sources].concat())
            .with("THREADS", threads)
            .with("GRAM", op.gram.into())
    };
    let shared = [Binding::read(5, op.coefficients.buffer), Binding::write(6, scratch)];
    let rows: usize = op.parts().map(|(_, rows, _)| rows).sum();
    // By Cauchy-Schwarz, a column's sum is at most √rows times its norm; more if rows repeat.
    let cap = if op.list.is_some() { rows as f32 } else { (rows as f32).sqrt() };
    let parts = if op.deferred.is_some() { 0 } else { op.coefficients.len.div_ceil(1 << 16) };
    let args = Args { parts: parts.min(64) as u32, cap, ..args };

    let scatters = op.parts().map(|(table, rows, coefficients)| {
        let (sparse, (usual, longest)) =
            (table.sparse.as_ref().expect("all are sparse"), row_steps(table));
        let lanes = target
            .class
            .lanes(usual, (longest * if op.gram { longest } else { 1 }).div_ceil(BUDGET));
        let (threads, sources) = (
            lanes.max(threads),
            [DEFERRAL, [wgsl!("kernels/linear/entries"), wgsl!("kernels/linear/scatter")]],
        );
        let own = [
            Binding::read(0, &table.entries),
            Binding::read(1, &sparse.starts),
            Binding::read(2, &sparse.norms),
            bind_list(op.list, &table.entries),
            Binding::write(7, op.deferred.unwrap_or(scratch)),
        ];
        let scatter = fixed(sources.as_flattened(), threads)
            .with("LANES", lanes)
            .with("DEFERRED", op.deferred.is_some().into())
            .with("LAZY", op.lazy.into())
            .with("LIST", board::LIST);
        let args = Args { slots: rows as u32, u: coefficients.start as u32, ..args };
        let groups = coefficients.len.div_ceil(threads / lanes);
        Launch::new(scatter, [&own[..], &shared].concat(), &args, groups)
    });
    if op.deferred.is_some() {
        return scatters.collect();
    }
    let largest = Launch::new(
        fixed(&[wgsl!("kernels/linear/largest")], 256),
        shared.to_vec(),
        &Args { u: op.coefficients.start as u32, len: op.coefficients.len as u32, ..args },
        args.parts as usize,
    );
    let norms = &op.tables[0].sparse.as_ref().expect("all are sparse").norms;
    let collect = Launch::new(
        fixed(&[wgsl!("kernels/linear/result"), wgsl!("kernels/linear/collect")], threads),
        with_result(op, &[Binding::read(0, norms)]),
        &args,
        op.out.len.div_ceil(threads),
    );
    [largest].into_iter().chain(scatters).chain([collect]).collect()
}
