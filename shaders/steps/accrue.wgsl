// Adds a step's whole gradient to a total and, unless eta is 0, steps from the start against that. The
// vectors are x, the batch's sum, the total, each index's rate, the start, the mean of the iterates,
// and the multipliers' pull.

struct Hyper {
    keep: f32,
    eta: f32,
    share: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    v[2] = h.keep * v[2] + (v[1] + penalty.l2 * v[0] + v[6]);
    v[0] = select(v[0], v[4] - h.eta * v[3] * v[2], h.eta > 0.0);
    v[5] += h.share * (v[0] - v[5]);
    return vec4f(0.0);
}
