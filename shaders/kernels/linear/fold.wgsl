// Adds up the parts that sum_dense left. A thread takes one value.

override THREADS: u32;

@group(0) @binding(6) var<storage, read_write> scratch: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group_index(id) * THREADS + lane;
    if i < args.len {
        var sum = 0.0;
        for (var part = 0u; part < args.parts; part++) {
            sum += scratch[part * args.len + i];
        }
        store_sum(i, sum);
    }
}
