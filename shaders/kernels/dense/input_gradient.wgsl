// A is a layer's deltas and B its weights, transposed. `cols` stops short of the bias.

const A_ALONG_SUM = true;
const B_ALONG_SUM = true;

@group(0) @binding(5) var<storage, read> slopes: array<Stored>;

fn load_a(row: u32, k: u32, leader: bool) -> vec4f {
    if row >= args.rows || k >= args.end {
        return vec4f(0.0);
    }
    return quad_a(args.a + row * args.a_stride + k / 4u);
}

fn load_b(col: u32, k: u32) -> vec4f {
    if col >= args.cols || k >= args.end {
        return vec4f(0.0);
    }
    return quad_b(args.b + col * args.b_stride + k / 4u);
}

fn finish(row: u32, col: u32, sum: vec4f) -> vec4f {
    return sum * from_stored(slopes[out_index(row, col)]);
}
