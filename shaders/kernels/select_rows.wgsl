// Builds a table from chosen rows of another. A thread takes one value of the new table.

override THREADS: u32;

struct Args {
    source: u32,
    source_len: u32,
    source_index: u32,
    sink: u32,
    sink_len: u32,
    sink_column: u32,
    rows: u32,
    width: u32,
}

@group(1) @binding(0) var<uniform> args: Args;
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> sink: array<u32>;
@group(0) @binding(2) var<storage, read> rows: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group_index(id) * THREADS + lane;
    if i >= args.sink_len {
        return;
    }
    let at = args.sink_column + i;
    // An index before the source wraps around, to one past it.
    let index = rows[args.rows + at / args.width] * args.width + at % args.width - args.source_index;
    if index < args.source_len {
        sink[args.sink + i] = source[args.source + index];
    }
}
