struct Hyper {
    rho: f32,
    rest: f32, // 1 − ρ
    eps: f32,
}

struct Step {
    size: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    return Step((*now).lr);
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.rho * (*s)[0] + h.rest * g * g;
    let delta = g * sqrt(((*s)[1] + h.eps) / ((*s)[0] + h.eps));
    (*s)[1] = h.rho * (*s)[1] + h.rest * delta * delta;
    return x - k.size * delta;
}
