// The input is the output of a layer too wide to join in. That layer's deltas replace it.

const HIDDEN = true;

@group(0) @binding(0) var<storage, read_write> hidden: array<Stored>;
@group(0) @binding(3) var<storage, read> hidden_slopes: array<Stored>;

fn load_input(row: u32, quad: u32) -> vec4f {
    return from_stored(hidden[row * args.a_stride + quad]);
}

fn pass_back(row: u32, quad: u32, product: vec4f) {
    let at = row * args.a_stride + quad;
    hidden[at] = to_stored(product * from_stored(hidden_slopes[at]));
}
