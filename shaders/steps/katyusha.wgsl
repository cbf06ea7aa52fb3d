// A step of Katyusha. The vectors are x, the batch's sum, the snapshot's gradient, each index's
// rate, the long-step point, the snapshot, and the mean of the short steps' offsets from it.

struct Hyper {
    eta: f32,
    long_eta: f32,
    to_long: f32,
    to_snapshot: f32,
    share: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let g = v[1] + v[2];
    v[4] = prox(v[4], g, h.long_eta * v[3], 0u).to;
    let short = prox(v[0], g, h.eta * v[3], 1u).to;
    v[6] += h.share * (as_written(short - v[5]) - v[6]);
    // At a stage's end, a weight that the last step leaves zero is zero in the next snapshot too.
    if h.to_long == 0.0 && short == 0.0 {
        v[6] = -v[5];
    }
    v[0] = short + h.to_long * (v[4] - short) + h.to_snapshot * (v[5] - short);
    return vec4f(0.0);
}
