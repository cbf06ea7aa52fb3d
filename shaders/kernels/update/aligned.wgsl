// Access to ranges that start on 16-byte boundaries: one vec4 a thread. A store rewrites the
// lanes that are not `wanted`, so it moves bits, not floats, to leave them exactly as they were.

@group(0) @binding(0) var<storage, read_write> values: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> gradient: array<vec4u>;

fn load_quad(binding: u32, at: u32) -> vec4u {
    if binding == 0u {
        return values[at / 4u];
    }
    return gradient[at / 4u];
}

fn load_word(binding: u32, at: u32) -> u32 {
    return load_quad(binding, at)[at % 4u];
}

fn load_wanted(binding: u32, at: u32, wanted: vec4<bool>) -> vec4f {
    return bitcast<vec4f>(select(vec4u(0u), load_quad(binding, at), wanted));
}

fn store_wanted(binding: u32, at: u32, wanted: vec4<bool>, x: vec4f) {
    var bits = bitcast<vec4u>(x);
    if !all(wanted) {
        bits = select(load_quad(binding, at), bits, wanted);
    }
    if binding == 0u {
        values[at / 4u] = bits;
    } else {
        gradient[at / 4u] = bits;
    }
}
