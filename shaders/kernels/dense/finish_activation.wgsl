// Activates the layer's sums.

@group(0) @binding(5) var<storage, read_write> slopes: array<Stored>;

fn finish_layer(row: u32, col: u32, z: vec4f) -> vec4f {
    let activated = activate_finite(z);
    slopes[out_index(row, col)] = to_stored(activated.slope);
    return activated.value;
}
