// SDCA-ADMM, after the batch's step: moves x against the dual's residual. The vectors are x, the batch's
// sum, the mean gradient, each index's rate, the point at which the multipliers step next, the residual
// before the batch, and that at the end of a step.

struct Hyper {
    reach: f32,
    share: f32, // one batch's
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let residual = v[5] + h.share * v[1];
    v[2] += h.share * v[1];
    v[0] -= h.reach * v[3] * (as_written(residual - v[6]) + h.share * v[6]);
    v[4] = v[0] - h.reach * v[3] * residual;
    v[6] = residual;
    return vec4f(0.0);
}
