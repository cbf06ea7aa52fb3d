// A proximal step of an equation's y. The vectors are y, each index's rate, the mean of the iterates
// and, as the last, the pull on it.

struct Hyper {
    eta: f32,
    share: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    v[0] = prox(v[0], v[6], h.eta * v[1], 0u).to;
    v[2] += h.share * (v[0] - v[2]);
    return vec4f(0.0);
}
