// Access to ranges that start at any word. Only the `wanted` lanes are touched.

@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@group(0) @binding(1) var<storage, read_write> gradient: array<f32>;

fn load_values(at: u32, wanted: vec4<bool>) -> vec4f {
    var x = vec4f(0.0);
    if wanted.x { x.x = values[at]; }
    if wanted.y { x.y = values[at + 1u]; }
    if wanted.z { x.z = values[at + 2u]; }
    if wanted.w { x.w = values[at + 3u]; }
    return x;
}

fn load_gradient(at: u32, wanted: vec4<bool>) -> vec4f {
    var g = vec4f(0.0);
    if wanted.x { g.x = gradient[at]; }
    if wanted.y { g.y = gradient[at + 1u]; }
    if wanted.z { g.z = gradient[at + 2u]; }
    if wanted.w { g.w = gradient[at + 3u]; }
    return g;
}

fn store_values(at: u32, wanted: vec4<bool>, x: vec4f) {
    if wanted.x { values[at] = x.x; }
    if wanted.y { values[at + 1u] = x.y; }
    if wanted.z { values[at + 2u] = x.z; }
    if wanted.w { values[at + 3u] = x.w; }
}

fn zero_gradient(at: u32, wanted: vec4<bool>) {
    if wanted.x { gradient[at] = 0.0; }
    if wanted.y { gradient[at + 1u] = 0.0; }
    if wanted.z { gradient[at + 2u] = 0.0; }
    if wanted.w { gradient[at + 3u] = 0.0; }
}
