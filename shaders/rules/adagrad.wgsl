struct Hyper {
    lr_decay: f32,
    inside: f32, // the initial accumulator, and ε if it goes under the root
    outside: f32,
}

struct Step {
    size: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    return Step((*now).lr / (1.0 + ((*now).t - 1.0) * h.lr_decay));
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] += g * g;
    return x - k.size * (g / (sqrt((*s)[0] + h.inside) + h.outside));
}
