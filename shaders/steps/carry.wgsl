// v0 = keep·v0 + add·v6·v1, where v6 is an operator's product.

struct Hyper {
    keep: f32,
    add: f32,
    weighted: u32, // whether v1 is given
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let kept = select(h.keep * v[0], 0.0, h.keep == 0.0);
    v[0] = kept + h.add * v[6] * select(1.0, v[1], h.weighted != 0u);
    return vec4f(0.0);
}
