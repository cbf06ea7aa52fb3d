// A is a table's rows, transposed and each times its coefficient, and B is the same rows.

const A_ALONG_SUM = false;
const B_ALONG_SUM = false;

override LISTED: bool;
// Whether `args.scale` times the addends is added to the result.
override ADDED: bool;

@group(0) @binding(3) var<storage, read> order: array<u32>;
@group(0) @binding(4) var<storage, read> coefficients: array<f32>;
@group(0) @binding(5) var<storage, read> addends: array<vec4f>;

fn row_start(k: u32) -> u32 {
    if LISTED {
        return order[args.order + k] * args.a_stride;
    }
    return k * args.a_stride;
}

fn load_a(row: u32, k: u32, leader: bool) -> vec4f {
    if row >= args.rows || k >= args.end {
        return vec4f(0.0);
    }
    return coefficients[args.coefficients + k] * quad_a(row_start(k) + row / 4u);
}

fn load_b(col: u32, k: u32) -> vec4f {
    if col >= args.cols || k >= args.end {
        return vec4f(0.0);
    }
    return quad_b(row_start(k) + col / 4u);
}

fn finish(row: u32, col: u32, sum: vec4f) -> vec4f {
    if ADDED {
        return sum + args.scale * addends[(args.addend + row * args.cols + col) / 4u];
    }
    return sum;
}
