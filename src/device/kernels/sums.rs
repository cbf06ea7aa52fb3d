//! Launches of `shaders/kernels/linear` that give a value for each column.

use super::linear::{Args, BUDGET, DEFERRAL, bind_list, long_rows};
use super::{Binding, Launch, Shader, Target};
use crate::device::op::{Sums, Table, board};
use crate::device::{Source, Span};

/// The most rows that one thread sums.
const LONGEST_PART: usize = 2 * BUDGET;
/// A whole table is cut into parts of at least this many rows, to fill a device.
const SHORTEST_PART: usize = 512;

pub(super) fn sums<'a>(op: &Sums<'a>, target: Target) -> Vec<Launch<'a>> {
    if op.tables[0].sparse.is_some() { sparse(op, target) } else { dense(op, target) }
}

pub(super) fn args(op: &Sums<'_>) -> Args {
    Args {
        width: op.tables[0].width as u32,
        x: op.ridge.map_or(0, |(_, x)| x.start as u32),
        penalized: op.ridge.map_or(0, |(_, x)| x.len as u32),
        l2: op.ridge.map_or(0.0, |(l2, _)| l2),
        scale: op.scale,
        ..Args::new(op.list, op.classes(), op.out)
    }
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
            Binding::write(8, op.scratch.unwrap_or(op.out.buffer)),
        ],
        others,
    ]
    .concat()
}

/// Adds up `args.parts` parts in the scratch.
pub(super) fn fold<'a>(op: &Sums<'a>, args: Args, target: Target) -> Launch<'a> {
    let sources = [
        wgsl!("kernels/linear/args"),
        wgsl!("kernels/linear/result"),
        wgsl!("kernels/linear/fold"),
    ];
    let (threads, lanes) =
        (target.tiles.threads, target.tiles.row_lanes(args.parts as usize / 4, 1));
    let shader = Shader::reducing(&sources, target)
        .with("LISTED", 0)
        .with("THREADS", threads)
        .with("LANES", lanes);
    Launch::new(shader, with_result(op, &[]), &args, op.out.len.div_ceil(threads / lanes))
}

fn dense<'a>(op: &Sums<'a>, target: Target) -> Vec<Launch<'a>> {
    let (mut launches, result, args) = (Vec::new(), wgsl!("kernels/linear/result"), args(op));
    // A batch is one part, so that its step takes no extra dispatch.
    let room = op
        .scratch
        .filter(|_| op.list.is_none())
        .map_or(1, |room| (room.len() / op.out.len).clamp(1, 256));
    for (table, rows, coefficients) in op.parts() {
        let (quads, lanes) = target.tiles.column_strip(rows);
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
            launches.extend((parts > 1).then(|| fold(op, args, target)));
        }
    }
    launches
}

fn fixed(op: &Sums<'_>, sources: &[Source], threads: usize) -> Shader {
    shader(op, &[&[wgsl!("common/fixed"), wgsl!("kernels/linear/fixed")], sources].concat())
        .with("THREADS", threads)
        .with("GRAM", op.gram.into())
}

fn scatter<'a>(
    op: &Sums<'a>,
    (table, rows, coefficients): (&'a Table, usize, Span<'a>),
    args: Args,
    target: Target,
) -> Launch<'a> {
    let (sparse, scratch) =
        (table.sparse.as_ref().expect("all are sparse"), op.scratch.expect("room for sums"));
    let [usual, longest] =
        [sparse.mean, sparse.longest].map(|len| if op.gram { len * len } else { len });
    let lanes = target.tiles.row_lanes(sparse.mean, longest.div_ceil(BUDGET));
    let (threads, long, hot) =
        (lanes.max(target.tiles.threads), long_rows(table, lanes), target.tiles.hot_columns);
    let teams = threads / lanes;
    // Sums are kept on chip where a workgroup can have many terms for each.
    let is_hot = op.deferred.is_none() && hot > 1 && coefficients.len * usual >= 64 * hot;
    let rounds = match is_hot {
        true => (32 * hot / (teams * usual))
            .min(coefficients.len / (teams * target.tiles.fill))
            .min(BUDGET / (2 * longest.div_ceil(lanes) + 3 * teams + 8))
            .max(1),
        false => 1,
    };
    let sources = [
        wgsl!("kernels/linear/entries"),
        wgsl!("kernels/linear/long_rows"),
        wgsl!("kernels/linear/terms"),
        if is_hot {
            wgsl!("kernels/linear/hot_columns")
        } else {
            wgsl!("kernels/linear/cold_columns")
        },
        wgsl!("kernels/linear/scatter"),
    ];
    let shader = fixed(op, &[&DEFERRAL[..], &sources].concat(), threads)
        .with("LANES", lanes)
        .with("BALANCED", long.is_some().into())
        .with("DEFERRED", op.deferred.is_some().into())
        .with("LAZY", op.lazy.into())
        .with("LIST", board::LIST);
    let bindings = vec![
        Binding::read(0, &table.entries),
        Binding::read(1, &sparse.starts),
        Binding::read(2, &sparse.norms),
        bind_list(op.list, &table.entries),
        Binding::read(5, coefficients.buffer),
        Binding::write(7, op.deferred.unwrap_or(scratch)),
        Binding::write(8, scratch),
    ];
    let (slots, u, long) = (rows as u32, coefficients.start as u32, long.unwrap_or(0) as u32);
    let args = Args { slots, u, long, rounds: rounds as u32, ..args };
    let shader = if is_hot { shader.with("HOT", hot) } else { shader };
    Launch::new(shader, bindings, &args, coefficients.len.div_ceil(teams * rounds))
}

fn sparse<'a>(op: &Sums<'a>, target: Target) -> Vec<Launch<'a>> {
    let (threads, scratch) = (target.tiles.threads, op.scratch.expect("room for fixed-point sums"));
    let rows: usize = op.parts().map(|(_, rows, _)| rows).sum();
    // By Cauchy-Schwarz, a column's sum is at most √rows times its norm; more if rows repeat.
    let bound = if op.list.is_some() { rows as f32 } else { (rows as f32).sqrt() };
    let parts = if op.deferred.is_some() { 0 } else { op.coefficients.len.div_ceil(1 << 16) };
    let args = Args { parts: parts.min(64) as u32, bound, ..args(op) };
    let scatters = op.parts().map(|part| scatter(op, part, args, target));
    if op.deferred.is_some() {
        return scatters.collect();
    }
    let largest = Launch::new(
        fixed(op, &[wgsl!("kernels/linear/largest")], 256),
        vec![Binding::read(5, op.coefficients.buffer), Binding::write(8, scratch)],
        &Args { u: op.coefficients.start as u32, len: op.coefficients.len as u32, ..args },
        args.parts as usize,
    );
    let norms = &op.tables[0].sparse.as_ref().expect("all are sparse").norms;
    let collect = Launch::new(
        fixed(op, &[wgsl!("kernels/linear/result"), wgsl!("kernels/linear/collect")], threads),
        with_result(op, &[Binding::read(0, norms)]),
        &args,
        op.out.len.div_ceil(threads),
    );
    [largest].into_iter().chain(scatters).chain([collect]).collect()
}
