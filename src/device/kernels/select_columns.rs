//! Launches of the kernels that copy columns of a shard.

use bytemuck::{Pod, Zeroable};

use super::linear::MAX_ITERATIONS;
use super::{Binding, Launch, Shader, THREADS};
use crate::device::op::{SelectColumns, SelectionLayout};

/// The twin of `Args` in `select_columns.wgsl`, which describes the fields.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Args {
    rows: u32,
    first_position: u32,
    first_row: u32,
    source_width: u32,
    width: u32,
    classes: u32,
    first_entry: u32,
    end_entry: u32,
}

pub(super) fn select_columns<'a>(op: &SelectColumns<'a>) -> Vec<Launch<'a>> {
    let (shard, rows) = (op.shard, op.rows.len());
    let args = Args {
        rows: rows as u32,
        first_position: op.rows.start as u32,
        first_row: shard.first_row as u32,
        source_width: shard.width as u32,
        width: op.width as u32,
        classes: op.factors.map_or(0, |factors| factors.classes as u32),
        ..Args::zeroed()
    };
    let shader = |sources: &[_]| {
        Shader::new(&[&[wgsl!("kernels/linear/select_columns")], sources].concat())
            .with("THREADS", THREADS)
            .with("HAS_FACTORS", op.factors.is_some().into())
    };
    let mut bindings = vec![
        Binding::read(0, &shard.entries),
        Binding::read(4, op.factors.map(|factors| factors.values)),
        Binding::read(5, op.factors.map(|factors| factors.column_classes)),
    ];
    match op.layout {
        SelectionLayout::Dense { sources, out } => {
            bindings.extend([Binding::read(2, sources), Binding::write(3, out)]);
            let shader = shader(&[wgsl!("kernels/linear/select_dense")]);
            let launch = Launch::new(shader, bindings, &args, (rows * op.width).div_ceil(THREADS));
            vec![launch.with_data_bytes_read(4 * rows * op.width)]
        }
        SelectionLayout::Sparse { first_copies, cursors, out } => {
            let sparse = shard.sparse.as_ref().expect("a sparse shard");
            bindings.extend([
                Binding::read(1, &sparse.row_starts),
                Binding::read(2, first_copies),
                Binding::write(3, out),
                Binding::write(6, cursors),
            ]);
            let shader =
                shader(&[wgsl!("kernels/linear/entries"), wgsl!("kernels/linear/select_sparse")])
                    .with("COPIED", out.is_some().into());
            // A thread takes a whole row, so a long one takes several launches.
            let launch = |first: usize| {
                let (first_entry, end_entry) = (first as u32, (first + MAX_ITERATIONS) as u32);
                let args = Args { first_entry, end_entry, ..args };
                Launch::new(shader.clone(), bindings.clone(), &args, rows.div_ceil(THREADS))
                    .with_data_bytes_read(if first == 0 { shard.stored_bytes(rows) } else { 0 })
            };
            (0..sparse.max_row_len).step_by(MAX_ITERATIONS).map(launch).collect()
        }
    }
}
