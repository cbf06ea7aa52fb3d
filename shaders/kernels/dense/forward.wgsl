// A is a layer's input and B its weights, whose row after the last input is the bias.

const A_ALONG_SUM = true;
const B_ALONG_SUM = false;

fn load_a(row: u32, k: u32, leader: bool) -> vec4f {
    if row >= args.rows || k >= args.end {
        return vec4f(0.0);
    }
    return load_input(row, k / 4u, leader);
}

fn load_b(col: u32, k: u32) -> vec4f {
    if col >= args.cols || k >= args.end {
        return vec4f(0.0);
    }
    return quad_b(args.b + k * args.b_stride + col / 4u);
}

fn finish(row: u32, col: u32, sum: vec4f) -> vec4f {
    return finish_layer(row, col, sum + quad_b(args.b + args.end * args.b_stride + col / 4u));
}
