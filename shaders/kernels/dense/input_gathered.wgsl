// The input is the rows of a table that `order` lists. The leader leaves them side by side, for
// the weight gradient to read.

@group(0) @binding(3) var<storage, read> order: array<u32>;
@group(0) @binding(4) var<storage, read_write> gathered: array<vec4f>;

fn load_input(row: u32, quad: u32, leader: bool) -> vec4f {
    let value = quad_a(order[args.order + row] * args.a_stride + quad);
    if leader {
        gathered[args.gathered + row * args.a_stride + quad] = value;
    }
    return value;
}
