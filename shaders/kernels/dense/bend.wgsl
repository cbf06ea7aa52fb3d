// The loss's curvature at each row of scores, by one thread. A file in losses/ defines
//
//   fn row_bend(row: Row, scale: f32, shape: f32)
//
// which multiplies that row of the output by the loss's Hessian, times `scale`.

override THREADS: u32;

@group(0) @binding(0) var<storage, read> a: array<vec4f>;

fn scores(row: Row, col: u32) -> vec4f {
    return a[args.a + row.index * args.a_stride + col / 4u];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id) * THREADS + lane;
    if index < args.rows {
        let row = row_at(index);
        row_bend(row, args.scale * wanted(row, args.target_width), args.shape);
    }
}
