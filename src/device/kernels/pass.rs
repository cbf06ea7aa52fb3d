//! Launches of `shaders/kernels/pass`.

use super::linear::Args;
use super::{Binding, Launch, Shader, THREADS, Target, sums};
use crate::device::op::{Along, Pass};

/// The values of a row that one thread holds.
const HELD: usize = 16;

pub(super) fn fits(op: &Pass<'_>) -> bool {
    let table = &op.sums.tables[0];
    table.sparse.is_none() && op.sums.classes() == 1 && table.width <= HELD * THREADS
}

pub(super) fn pass<'a>(op: &Pass<'a>, target: Target) -> Vec<Launch<'a>> {
    let (first, scratch) = (&op.sums.tables[0], op.sums.scratch.expect("room for parts"));
    // Eight neighbours read a whole line of memory.
    let lanes = first.width.div_ceil(HELD).max((first.width / 4).min(8)).next_power_of_two();
    let teams = THREADS / lanes;
    let parts =
        first.rows.div_ceil(4 * teams).min(4 * target.tiles.fill).min(scratch.len() / first.width);
    let targets = op.line.map(|line| line.targets).or(op.offsets);
    let mut args = Args { parts: parts as u32, ..sums::args(&op.sums) };
    let mut sources = vec![
        wgsl!("kernels/linear/args"),
        wgsl!("kernels/linear/targets"),
        wgsl!("kernels/pass/dense"),
    ];
    let mut bindings = vec![
        Binding::write(1, op.products.buffer),
        Binding::read(2, op.x.buffer),
        Binding::write(3, op.sums.coefficients.buffer),
        Binding::read(5, targets.unwrap_or(op.x.buffer)),
        Binding::write(8, scratch),
    ];
    let shader = match op.line {
        Some(line) => {
            args = args.with_loss(line.loss, &mut sources);
            sources.push(wgsl!("kernels/pass/from_loss"));
            bindings.push(Binding::write(6, line.z.buffer));
            Shader::reducing(&sources, target)
                .with("BENT", matches!(line.along, Along::Bent(_)).into())
        }
        None => Shader::reducing(&[&sources[..], &[wgsl!("kernels/pass/given")]].concat(), target),
    };
    let shader = shader
        .with("LISTED", 0)
        .with("THREADS", THREADS)
        .with("LANES", lanes)
        .with("OFFSET", op.offsets.is_some().into());
    let mut launches = Vec::new();
    for table in op.sums.tables {
        let args = Args {
            slots: table.rows as u32,
            first_row: table.first_row as u32,
            rounds: table.rows.div_ceil(parts * teams) as u32,
            accumulate: (!launches.is_empty()).into(),
            ..args
        };
        let bindings = [&[Binding::read(0, &table.entries)], &bindings[..]].concat();
        launches.push(Launch::new(shader.clone(), bindings, &args, parts));
    }
    launches.push(sums::fold(&op.sums, args, target));
    launches
}
