// Adds up the parts of a split product in order, and finishes it. A thread takes four values.

override THREADS: u32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id) * THREADS + lane;
    let row = index / quads(args.cols);
    let col = index % quads(args.cols) * 4u;
    if row < args.rows {
        var sum = vec4f(0.0);
        for (var part = 0u; part < args.parts; part++) {
            sum += parts[part_index(part, row, col)];
        }
        store_out(row, col, result(row, col, sum));
    }
}
