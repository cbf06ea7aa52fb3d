// SDCA-ADMM, after the multipliers' step: steps the ridge's dual variable, and finds the point at which
// the batch is visited. The vectors are x, that variable, the mean gradient, each index's rate, that
// point, the dual's residual, and the multipliers' pull.

struct Hyper {
    rho: f32,
    reach: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let stiffness = h.rho / v[3];
    v[1] = (v[1] + stiffness * v[4]) * (penalty.l2 / (penalty.l2 + stiffness));
    v[5] = v[2] + v[6] + v[1];
    v[4] = v[0] - h.reach * v[3] * v[5];
    return vec4f(0.0);
}
