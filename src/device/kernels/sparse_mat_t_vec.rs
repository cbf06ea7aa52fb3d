//! Launches for a [`MatTVec`] on sparse rows. The sums are in fixed point, so that the order of atomic additions has no
//! effect.

use bytemuck::Zeroable;

use super::linear::{
    Args, DEFERRED_SOURCES, MAX_ITERATIONS, bind_row_indices, long_row_threshold, with_args,
};
use super::mat_t_vec::{args, shader, with_output_bindings};
use super::vector::WORKSPACE_SLOT;
use super::{Binding, Launch, Shader, THREADS, Target};
use crate::device::op::{ByColumn, MatTVec, Shard, ShardTerms, Sparse, Transpose, workspace};
use crate::device::{Source, Span};

fn sparse_index(shard: &Shard) -> &Sparse {
    shard.sparse.as_ref().expect("a data set's shards are all sparse or all dense")
}

fn fixed_point_shader(op: &MatTVec<'_>, sources: &[Source], threads: usize) -> Shader {
    shader(op, &[&[wgsl!("common/fixed"), wgsl!("kernels/linear/fixed_sums")], sources].concat())
        .with("THREADS", threads)
        .with("GRAM", op.gram.into())
}

/// Adds each entry to its column's sum, a row at a time.
fn scatter<'a>(
    op: &MatTVec<'a>,
    shard: &'a Shard,
    rows: usize,
    coefficients: Span<'a>,
    args: Args,
    target: Target,
) -> Launch<'a> {
    let sparse = sparse_index(shard);
    let [mean_terms, max_terms] =
        [sparse.mean_row_len, sparse.max_row_len].map(|len| if op.gram { len * len } else { len });
    let lanes =
        target.tiles.threads_per_row(sparse.mean_row_len, max_terms.div_ceil(MAX_ITERATIONS));
    let threads = lanes.max(target.tiles.threads);
    let long_row_len = long_row_threshold(shard, lanes);
    let cache_slots = target.tiles.hot_columns;
    let teams = threads / lanes;
    // Sums are cached in workgroup memory if a workgroup has many terms for each cache slot.
    let is_cached = op.deferred.is_none()
        && cache_slots > 1
        && coefficients.len.saturating_mul(mean_terms) >= 64 * cache_slots;
    let rounds = match is_cached {
        true => (32 * cache_slots / (teams * mean_terms))
            .min(coefficients.len / (teams * target.tiles.target_workgroups))
            .min(MAX_ITERATIONS / (2 * max_terms.div_ceil(lanes) + 3 * teams + 8))
            .max(1),
        false => 1,
    };
    let sources = [
        wgsl!("kernels/linear/entries"),
        wgsl!("kernels/linear/long_rows"),
        wgsl!("kernels/linear/scatter_row"),
        if is_cached {
            wgsl!("kernels/linear/hot_columns")
        } else {
            wgsl!("kernels/linear/cold_columns")
        },
        wgsl!("kernels/linear/scatter"),
    ];
    let shader = fixed_point_shader(op, &[&DEFERRED_SOURCES[..], &sources].concat(), threads)
        .with("LANES", lanes)
        .with("HAS_LONG_ROWS", long_row_len.is_some().into())
        .with("DEFERRED", op.deferred.is_some().into())
        .with("TOUCHED_COLUMNS_ONLY", op.touched_columns_only.into())
        .with("LIST", workspace::LIST);
    let bindings = vec![
        Binding::read(0, &shard.entries),
        Binding::read(1, &sparse.row_starts),
        Binding::read(2, &sparse.column_norms),
        bind_row_indices(op.row_indices),
        Binding::read(5, coefficients.buffer),
        Binding::write(WORKSPACE_SLOT, op.deferred),
        Binding::write(8, op.scratch),
    ];
    let args = Args {
        rows: rows as u32,
        u_start: coefficients.start as u32,
        long_row_len: long_row_len.unwrap_or(0) as u32,
        rounds: rounds as u32,
        ..args
    };
    let shader = if is_cached { shader.with("CACHE_SLOTS", cache_slots) } else { shader };
    let launch = Launch::new(shader, bindings, &args, coefficients.len.div_ceil(teams * rounds));
    let reads = if op.gram { sparse.mean_row_len } else { op.classes() };
    Launch {
        global_atomics: 2 * reads * shard.stored_values(rows),
        ..launch.with_data_bytes_read(reads * shard.stored_bytes(rows))
    }
}

/// Adds up each segment of a column, from the shard's copy by columns.
fn sum_columns<'a>(
    op: &MatTVec<'a>,
    shard: &'a Shard,
    copy: &'a ByColumn,
    coefficients: Span<'a>,
    args: Args,
    target: Target,
) -> Launch<'a> {
    let segments = copy.segment_count();
    let lanes = target.tiles.threads_per_row(shard.stored_values(shard.rows) / segments, 1);
    let sources = with_args(&[
        wgsl!("common/fixed"),
        wgsl!("kernels/linear/fixed_sums"),
        wgsl!("kernels/linear/sum_columns"),
    ]);
    let shader = Shader::with_team_sum(&sources, target)
        .with("THREADS", target.tiles.threads)
        .with("LANES", lanes);
    let bindings = vec![
        Binding::read(0, &copy.entries),
        Binding::read(1, &copy.segments),
        Binding::read(2, &sparse_index(shard).column_norms),
        Binding::read(5, coefficients.buffer),
        Binding::write(8, op.scratch),
    ];
    let args = Args { rows: segments as u32, u_start: coefficients.start as u32, ..args };
    let teams = segments * op.classes();
    let launch = Launch::new(shader, bindings, &args, teams.div_ceil(target.tiles.threads / lanes));
    Launch {
        global_atomics: 2 * teams,
        ..launch.with_data_bytes_read(op.classes() * shard.stored_bytes(shard.rows))
    }
}

pub(super) fn transpose<'a>(op: &Transpose<'a>) -> Launch<'a> {
    let shard = op.shard;
    let sources = with_args(&[wgsl!("kernels/linear/entries"), wgsl!("kernels/linear/transpose")]);
    let shader =
        Shader::new(&sources).with("THREADS", THREADS).with("COPIED", op.copy.is_some().into());
    let bindings = vec![
        Binding::read(0, &shard.entries),
        Binding::read(1, &sparse_index(shard).row_starts),
        Binding::write(2, op.cursors),
        Binding::write(3, op.copy),
    ];
    let args = Args { rows: shard.rows as u32, ..Args::zeroed() };
    let entries = shard.entries.len() / 2;
    let launch = Launch::new(shader, bindings, &args, entries.div_ceil(THREADS));
    Launch { global_atomics: entries, ..launch.with_data_bytes_read(8 * entries) }
}

/// Finds the largest coefficient, sums each shard, and converts the sums to floats. Deferred sums take only the second
/// step.
pub(super) fn mat_t_vec<'a>(op: &MatTVec<'a>, target: Target) -> Vec<Launch<'a>> {
    let threads = target.tiles.threads;
    let scratch = op.scratch.expect("a sparse shard has a scratch");
    let rows: usize = op.by_shard().map(|terms| terms.rows).sum();
    // By Cauchy-Schwarz, a column's sum is at most √rows times its norm; more if rows repeat.
    let bound = if op.row_indices.is_some() { rows as f32 } else { (rows as f32).sqrt() };
    let parts = if op.deferred.is_some() { 0 } else { op.coefficients.len.div_ceil(1 << 16) };
    let args = Args { parts: parts.min(64) as u32, bound, ..args(op) };
    let sums = op.by_shard().map(|ShardTerms { shard, rows, coefficients }| {
        match shard.by_column().filter(|_| op.row_indices.is_none() && !op.gram) {
            Some(copy) => sum_columns(op, shard, copy, coefficients, args, target),
            None => scatter(op, shard, rows, coefficients, args, target),
        }
    });
    if op.deferred.is_some() {
        return sums.collect();
    }
    let max_coefficient = Launch::new(
        fixed_point_shader(op, &[wgsl!("kernels/linear/max_coefficient")], 256),
        vec![Binding::read(5, op.coefficients.buffer), Binding::write(8, scratch)],
        &Args { u_start: op.coefficients.start as u32, len: op.coefficients.len as u32, ..args },
        args.parts as usize,
    );
    let norms = &sparse_index(&op.shards[0]).column_norms;
    let to_float = Launch::new(
        fixed_point_shader(
            op,
            &[wgsl!("kernels/linear/store_sum"), wgsl!("kernels/linear/fixed_to_float")],
            threads,
        ),
        with_output_bindings(op, &[Binding::read(0, norms)]),
        &args,
        op.out.len.div_ceil(threads),
    );
    [max_coefficient].into_iter().chain(sums).chain([to_float]).collect()
}
