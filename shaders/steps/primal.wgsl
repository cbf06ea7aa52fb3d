// The point that dual variables give. The vectors are x, the sum of a batch's changes,
// their mean gradient, each index's rate, and the centre of the ridge.

struct Hyper {
    eta: f32,
    commit: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    v[2] += h.commit * v[1];
    v[0] = prox(v[4], v[2], h.eta * v[3], 0u).to;
    return vec4f(0.0);
}
