// Takes FISTA's step, if momentum.wgsl did. The vectors are the point ahead, the momentum and the
// step; for weights, also the point itself and where the step lands.

const LAST_TURN = OWN + 1u;

struct Hyper {
    lands: u32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    if scalar(LANDED) != 0.0 {
        v[1] = scalar(LAST_TURN) * v[1] + v[2];
        v[3] = v[4];
        v[0] = select(v[0] + v[2], v[4], h.lands != 0u) + scalar(TURN) * v[1];
    }
    return vec4f(0.0);
}
