// Turns the fixed-point sums into floats, and clears them. A thread takes one.

@group(0) @binding(0) var<storage, read> norms: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group_index(id) * THREADS + lane;
    if i >= args.len {
        return;
    }
    let at = sum_slot(args.width, i);
    let words = vec2u(atomicExchange(&scratch[at], 0u), atomicExchange(&scratch[at + 1u], 0u));
    var bound = args.cap * norms[i / args.classes];
    if GRAM {
        bound *= norms[i % args.classes];
    }
    store_sum(i, from_fixed(words) * bound * largest_coefficient());
}
