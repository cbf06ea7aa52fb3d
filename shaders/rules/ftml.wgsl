// FTML in closed form: its linear term is always −D·x, so only v is kept.

struct Hyper {
    rest1: f32, // 1 − β₁
    rate1: f32, // −ln β₁
    beta2: f32,
    rest2: f32,
    rate2: f32,
    eps: f32,
}

struct Step {
    size: f32,
    unbias: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    let t = (*now).t;
    return Step((*now).lr * h.rest1 / bias_correction(h.rate1, t), 1.0 / bias_correction(h.rate2, t));
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.beta2 * (*s)[0] + h.rest2 * g * g;
    return x - k.size * (g / (sqrt((*s)[0] * k.unbias) + h.eps));
}
