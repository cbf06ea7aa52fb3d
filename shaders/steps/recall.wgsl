// Finito's step. The vectors are x, the batch's sum, the mean gradient, each index's rate, the
// block's point, x less the mean of all blocks' points, and a coupling's pull.

struct Hyper {
    share: f32,     // one block's
    tether: f32,    // the curvature that draws x to the mean of the points
    stiffness: f32, // the coupling's
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    v[2] += h.share * v[1];
    v[5] -= h.share * (v[0] - v[4]);
    v[4] = v[0];
    let g = v[2] + v[6] + h.tether * v[5] / v[3];
    v[0] = prox(v[0], g, v[3] / (h.tether + h.stiffness), 0u).to;
    v[5] += as_written(v[0] - v[4]);
    return vec4f(0.0);
}
