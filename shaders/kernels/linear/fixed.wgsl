// A sparse table's rows are summed by column in 64-bit fixed point. Integer atomics give the same
// bits in any order, and need no second copy of the table. Each term is divided by a bound on its
// sum: the largest coefficient times the column's own bound.
//
// The scratch holds a mark for each column, two words for each sum, and at its end the largest
// coefficient of each of `parts` workgroups. Marks and sums are left zero.

override THREADS: u32;
override GRAM: bool;
// Whether the columns that the rows touch are listed on the board, at LIST, and alone are summed.
override LAZY: bool;
override LIST: u32;

// A sum of 1 is 2⁶⁰, which is this in its high word.
const ONE = 268435456.0;
const LOW_WORD = 4294967296.0;

@group(0) @binding(6) var<storage, read_write> scratch: array<atomic<u32>>;
@group(0) @binding(7) var<storage, read_write> board: array<atomic<u32>>;

fn largest_slot(part: u32) -> u32 {
    return arrayLength(&scratch) - 1u - part;
}

fn largest_coefficient() -> f32 {
    // The bits of a normal number, so that zeros divide by something.
    var bits = 0x00800000u;
    for (var part = 0u; part < args.parts; part++) {
        bits = max(bits, atomicLoad(&scratch[largest_slot(part)]));
    }
    return bitcast<f32>(bits);
}

fn negated(words: vec2u) -> vec2u {
    return vec2u(~words.x + 1u, ~words.y + u32(words.x == 0u));
}
