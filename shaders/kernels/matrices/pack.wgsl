// Packs both factors. A thread takes four values, and its neighbours those next to them in the operand.

override THREADS: u32;

@group(0) @binding(7) var<storage, read_write> factors: array<vec2u>;

// How far across and how deep the nth four values of an operand lie.
fn place_in(n: u32, side: u32, along_sum: bool) -> vec2u {
    let depth = padded_depth();
    return select(vec2u(4u * n % side, 4u * n / side), vec2u(4u * n / depth, 4u * n % depth), along_sum);
}

fn pack(across: u32, depth: u32, along_sum: bool, values: vec4f) {
    let inside = select(depth % SIDE * SIDE + across % SIDE, across % SIDE * SIDE + depth % SIDE, along_sum);
    factors[(block_start(across, depth) + inside) / 4u] = to_halves(values);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let n = group_index(id) * THREADS + lane;
    let in_a = args.part_rows / 4u * padded_depth();
    if n < in_a {
        let at = place_in(n, args.part_rows, A_ALONG_SUM);
        pack(at.x, at.y, A_ALONG_SUM, load_a(at.x, at.y, true));
    } else if n - in_a < args.part_stride * padded_depth() {
        let at = place_in(n - in_a, 4u * args.part_stride, B_ALONG_SUM);
        pack(args.part_rows + at.x, at.y, B_ALONG_SUM, load_b(at.x, at.y));
    }
}
