// A step of the multipliers. The vectors are the multipliers, their pull on the weights, each row's
// radius, its factor on rho, its offset, the multipliers' mean, and the row's product with the weights.

struct Hyper {
    rho: f32,
    share: f32,
    onward: f32, // how far the pull runs on past the new multiplier
    raw: u32,    // whether the pull is the multiplier before its projection
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let t = v[0] + h.rho * v[3] * (v[6] - v[4]);
    let beta = project(t, v[2]).to;
    v[1] = select(beta + h.onward * (beta - v[0]), t, h.raw != 0u);
    v[0] = beta;
    v[5] += h.share * (beta - v[5]);
    return vec4f(0.0);
}
