// A file in activations/ defines `fn activate(z: vec4f) -> Activated`.

struct Activated {
    value: vec4f,
    slope: vec4f,
}

// An activation would hide a sum that is not finite, and the divergence with it.
fn activate_finite(z: vec4f) -> Activated {
    let activated = activate(z);
    return Activated(select(activated.value, z, non_finite(z)), activated.slope);
}
