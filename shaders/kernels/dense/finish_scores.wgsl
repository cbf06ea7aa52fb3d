// The layer's sums are its output.
fn finish_layer(row: u32, col: u32, z: vec4f) -> vec4f {
    return z;
}
