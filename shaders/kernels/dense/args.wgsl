// The arguments of every dense kernel: out[rows × cols] = A · B, summed over first..end of the
// shared dimension. Offsets and strides count vec4s.
struct Args {
    rows: u32,
    cols: u32,
    first: u32,
    end: u32,
    a: u32,
    a_stride: u32,
    b: u32,
    b_stride: u32,
    out: u32,
    out_stride: u32,
    resumed: u32,  // whether `out` holds the sum so far
    finished: u32, // whether this launch completes the sum
    gathered: u32,
    order: u32,    // this and the next three count words
    target_order: u32,
    target_width: u32,
    losses: u32,
    scale: f32,
    shape: f32,
}

@group(1) @binding(0) var<uniform> args: Args;
@group(0) @binding(2) var<storage, read_write> out: array<vec4f>;

fn out_index(row: u32, col: u32) -> u32 {
    return args.out + row * args.out_stride + col / 4u;
}
