// The gradient is in its buffer.
fn gradient_at(walk: Walk, at: u32, wanted: vec4<bool>) -> vec4f {
    return load_wanted(GRADIENT_BINDING, at, wanted);
}
