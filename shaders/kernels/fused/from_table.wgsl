// The first layer is the network's first, and its input the batch's rows of a table.

const HIDDEN = false;

@group(0) @binding(0) var<storage, read> table: array<vec4f>;

fn load_input(row: u32, quad: u32) -> vec4f {
    return table[target_order[args.target_order + row] * args.a_stride + quad];
}

fn pass_back(row: u32, quad: u32, product: vec4f) {}
