// The layer's sums are a move, which its activation's slopes scale.

@group(0) @binding(5) var<storage, read> slopes: array<Stored>;

fn finish_layer(row: u32, col: u32, z: vec4f) -> vec4f {
    return z * from_stored(slopes[out_index(row, col)]);
}
