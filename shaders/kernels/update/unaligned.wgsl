// Access to ranges that start at any word. Only the `wanted` lanes are touched.

@group(0) @binding(0) var<storage, read_write> values: array<u32>;
@group(0) @binding(1) var<storage, read_write> gradient: array<u32>;

fn load_word(binding: u32, at: u32) -> u32 {
    if binding == 0u {
        return values[at];
    }
    return gradient[at];
}

fn store_word(binding: u32, at: u32, x: f32) {
    if binding == 0u {
        values[at] = bitcast<u32>(x);
    } else {
        gradient[at] = bitcast<u32>(x);
    }
}

fn load_wanted(binding: u32, at: u32, wanted: vec4<bool>) -> vec4f {
    var bits = vec4u(0u);
    if wanted.x { bits.x = load_word(binding, at); }
    if wanted.y { bits.y = load_word(binding, at + 1u); }
    if wanted.z { bits.z = load_word(binding, at + 2u); }
    if wanted.w { bits.w = load_word(binding, at + 3u); }
    return bitcast<vec4f>(bits);
}

fn store_wanted(binding: u32, at: u32, wanted: vec4<bool>, x: vec4f) {
    if wanted.x { store_word(binding, at, x.x); }
    if wanted.y { store_word(binding, at + 1u, x.y); }
    if wanted.z { store_word(binding, at + 2u, x.z); }
    if wanted.w { store_word(binding, at + 3u, x.w); }
}
