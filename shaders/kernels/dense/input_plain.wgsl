// The input is a matrix.
fn load_input(row: u32, quad: u32, leader: bool) -> vec4f {
    return quad_a(args.a + row * args.a_stride + quad);
}
