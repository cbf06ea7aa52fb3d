// The products of v0 with v1, with itself and v2 under the ridge, and with v1 − v2.

struct Hyper {
    unused: u32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    return v[0] * vec4f(v[1], penalty.l2 * v[0], penalty.l2 * v[2], v[1] - v[2]);
}
