// `SelectColumns` on dense rows. Each thread owns one value of the result.

@group(0) @binding(0) var<storage, read> values: array<f32>;
@group(0) @binding(2) var<storage, read> sources: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_index(id) * THREADS + thread;
    if at >= args.rows * args.width {
        return;
    }
    let row = args.first_position + at / args.width;
    let column = at % args.width;
    var value = 0.0;
    if sources[column] < args.source_width {
        value = values[row * args.source_width + sources[column]] * factor(row, column);
    }
    out[at] = value;
}
