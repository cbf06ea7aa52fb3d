// The arguments of every dense kernel: out[rows × cols] = gain · A · B, summed over first..end of the
// shared dimension. Offsets and strides count fours of values.
struct Args {
    table: u32,    // where a fused kernel's layers start, in words
    layers: u32,
    rows: u32,
    cols: u32,
    first: u32,
    end: u32,
    parts: u32,    // what first..end is split into
    part_len: u32,
    part_rows: u32,   // the shape in which each part's sums are kept
    part_stride: u32,
    a: u32,
    a_stride: u32,
    b: u32,
    b_stride: u32,
    out: u32,
    out_stride: u32,
    resumed: u32,  // whether `out` holds the sum so far
    finished: u32, // whether this launch completes the sum
    gathered: u32,
    order: u32,    // this and the next five count words
    target_order: u32,
    target_width: u32,
    losses: u32,
    coefficients: u32,
    addend: u32,
    scale: f32,
    shape: f32,
    gain: f32,
}

@group(1) @binding(0) var<uniform> args: Args;

// The fours that hold `len` values.
fn quads(len: u32) -> u32 {
    return (len + 3u) / 4u;
}
