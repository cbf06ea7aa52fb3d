// A sparse table's rows are summed by column in fixed point. Integers give the same bits in any order.
// Each term is divided by a bound on its sum: the largest coefficient times the column's own bound.
//
// The scratch ends with the largest coefficient of each of `parts` workgroups. Its marks and sums
// are left zero.

override GRAM: bool;

@group(0) @binding(8) var<storage, read_write> scratch: array<atomic<u32>>;

fn largest_slot(part: u32) -> u32 {
    return arrayLength(&scratch) - 1u - part;
}

fn largest_coefficient() -> f32 {
    var bits = LEAST_BITS;
    for (var part = 0u; part < args.parts; part++) {
        bits = max(bits, atomicLoad(&scratch[largest_slot(part)]));
    }
    return bitcast<f32>(bits);
}

fn add_in_memory(i: u32, words: vec2u) {
    let at = sum_slot(args.width, i);
    let before = atomicAdd(&scratch[at], words.x);
    atomicAdd(&scratch[at + 1u], words.y + u32(before + words.x < before));
}

// Sum i, as a share of its bound. It is left zero.
fn take_sum(i: u32) -> f32 {
    let at = sum_slot(args.width, i);
    return from_fixed(vec2u(atomicExchange(&scratch[at], 0u), atomicExchange(&scratch[at + 1u], 0u)));
}
