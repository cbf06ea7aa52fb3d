// Turns the fixed-point sums into floats, and clears them. A thread takes one.

@group(0) @binding(0) var<storage, read> norms: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id) * THREADS + lane;
    var column = index / args.classes;
    if LAZY {
        if column >= atomicLoad(&board[LIST]) {
            return;
        }
        column = atomicLoad(&board[LIST + 1u + column]);
        atomicStore(&scratch[column], 0u);
    } else if index >= args.len {
        return;
    }
    let k = index % args.classes;
    let i = column * args.classes + k;
    let at = args.width + 2u * i;
    var words = vec2u(atomicExchange(&scratch[at], 0u), atomicExchange(&scratch[at + 1u], 0u));
    let negative = words.y >= 0x80000000u;
    if negative {
        words = negated(words);
    }
    let size = (f32(words.y) + f32(words.x) / LOW_WORD) / ONE;
    var bound = args.cap * norms[column];
    if GRAM {
        bound *= norms[k];
    }
    store_sum(i, select(size, -size, negative) * bound * largest_coefficient());
}
