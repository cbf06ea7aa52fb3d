// A is a layer's input, transposed, and B its deltas. A's last row is all ones, which makes the
// last row of the product the gradient of the bias.

const A_ALONG_SUM = false;
const B_ALONG_SUM = false;

fn load_a(row: u32, k: u32, leader: bool) -> vec4f {
    if k >= args.end {
        return vec4f(0.0);
    }
    let inputs = args.rows - 1u;
    var value = vec4f(0.0);
    if row < inputs {
        value = quad_a(args.a + k * args.a_stride + row / 4u);
    }
    return select(vec4f(1.0), value, within(row, inputs));
}

fn load_b(col: u32, k: u32) -> vec4f {
    if col >= args.cols || k >= args.end {
        return vec4f(0.0);
    }
    return quad_b(args.b + k * args.b_stride + col / 4u);
}

fn finish(row: u32, col: u32, sum: vec4f) -> vec4f {
    return sum;
}
