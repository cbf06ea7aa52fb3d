// FISTA's trial step. The vectors are the point ahead, its gradient, each index's rate, the momentum,
// and two results: the step, and where it lands.

struct Hyper {
    unused: u32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let moved = prox(v[0], v[1], scalar(GAIN) * v[2], 0u);
    v[4] = moved.by;
    v[5] = moved.to;
    let scaled = moved.by / v[2];
    return vec4f(scaled * moved.by, scaled * (scalar(TURN) * v[3] + moved.by), v[1] * moved.by, 0.0);
}
