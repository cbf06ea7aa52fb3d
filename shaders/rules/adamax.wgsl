struct Hyper {
    beta1: f32,
    rest1: f32, // 1 − β₁
    rate1: f32, // −ln β₁
    beta2: f32,
    eps: f32,
}

struct Step {
    size: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    return Step((*now).lr / bias_correction(h.rate1, (*now).t));
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.beta1 * (*s)[0] + h.rest1 * g;
    (*s)[1] = max(h.beta2 * (*s)[1], abs(g) + h.eps);
    return x - k.size * ((*s)[0] / (*s)[1]);
}
