// Access to ranges that start on 16-byte boundaries: one vec4 a thread. A store rewrites the
// lanes that are not `wanted`, so it moves bits, not floats, to leave them exactly as they were.

@group(0) @binding(0) var<storage, read_write> values: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> gradient: array<vec4u>;

fn load_values(at: u32, wanted: vec4<bool>) -> vec4f {
    return bitcast<vec4f>(select(vec4u(0u), values[at / 4u], wanted));
}

fn load_gradient(at: u32, wanted: vec4<bool>) -> vec4f {
    return bitcast<vec4f>(select(vec4u(0u), gradient[at / 4u], wanted));
}

fn store_values(at: u32, wanted: vec4<bool>, x: vec4f) {
    var bits = bitcast<vec4u>(x);
    if !all(wanted) {
        bits = select(values[at / 4u], bits, wanted);
    }
    values[at / 4u] = bits;
}

fn zero_gradient(at: u32, wanted: vec4<bool>) {
    var bits = vec4u(0u);
    if !all(wanted) {
        bits = select(gradient[at / 4u], bits, wanted);
    }
    gradient[at / 4u] = bits;
}
