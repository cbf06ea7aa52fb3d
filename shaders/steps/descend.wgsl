// A stochastic proximal step. The vectors are x, the batch's sum, the mean gradient, each index's
// rate, the chance that a batch touches it, the mean of the iterates, and a coupling's pull or a
// tether's centre.

struct Hyper {
    eta: f32,
    eta_slot: u32,
    fresh: f32,
    commit: f32,
    share: f32,
    lazy: u32,
    tether: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let chance = select(1.0, v[4], h.lazy != 0u);
    let eta = h.eta * scalar(h.eta_slot) * v[3] / (chance + h.eta * h.tether);
    let pull = select(v[6], h.tether * (v[0] - v[6]) / v[3], h.tether > 0.0);
    v[0] = prox(v[0], chance * h.fresh * v[1] + v[2] + pull, eta, 0u).to;
    v[2] += h.commit * v[1];
    v[5] += h.share * (v[0] - v[5]);
    return vec4f(0.0);
}
