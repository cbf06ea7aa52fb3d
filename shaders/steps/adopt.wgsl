// v0 becomes v1, if the method has moved to where it looked ahead.

struct Hyper {
    unused: u32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    v[0] = select(v[0], v[1], scalar(LANDED) != 0.0);
    return vec4f(0.0);
}
