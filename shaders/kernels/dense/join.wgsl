// Adds up the parts of a split product in order, and finishes it. A thread takes four values.

override THREADS: u32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id) * THREADS + lane;
    let len = args.rows * quads(args.cols);
    if index < len {
        var sum = vec4f(0.0);
        for (var part = 0u; part < args.parts; part++) {
            sum += parts[part * len + index];
        }
        store(index / quads(args.cols), index % quads(args.cols) * 4u, sum);
    }
}
