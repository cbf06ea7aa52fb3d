// Activates the layer's sums. A file in activations/ defines `activate`.

struct Activated {
    value: vec4f,
    slope: vec4f,
}

@group(0) @binding(5) var<storage, read_write> slopes: array<vec4f>;

fn finish_layer(row: u32, col: u32, z: vec4f) -> vec4f {
    let activated = activate(z);
    slopes[out_index(row, col)] = activated.slope;
    // An activation would hide a sum that is not finite, and the divergence with it.
    return select(activated.value, z, non_finite(z));
}
