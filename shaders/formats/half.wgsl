// Four values as they are stored: in f16. Packing needs no optional feature.
alias Stored = vec2u;

// What packing makes of a value past f16's range is up to the driver, so here it becomes a NaN.
fn to_stored(x: vec4f) -> Stored {
    let lost = select(vec4u(0u), vec4u(0xffffu), (abs(x) > vec4f(65504.0)) | non_finite(x));
    return vec2u(pack2x16float(x.xy), pack2x16float(x.zw)) | lost.xz | (lost.yw << vec2u(16u));
}

fn from_stored(x: Stored) -> vec4f {
    return vec4f(unpack2x16float(x.x), unpack2x16float(x.y));
}
