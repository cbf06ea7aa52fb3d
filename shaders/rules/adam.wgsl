// Adam, and AMSGrad when it keeps a third moment.

struct Hyper {
    beta1: f32,
    rest1: f32, // 1 − β₁
    rate1: f32, // −ln β₁
    beta2: f32,
    rest2: f32,
    rate2: f32,
    inside: f32,
    outside: f32,
}

struct Step {
    size: f32,
    unbias: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    let t = (*now).t;
    return Step((*now).lr / bias_correction(h.rate1, t), 1.0 / bias_correction(h.rate2, t));
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.beta1 * (*s)[0] + h.rest1 * g;
    (*s)[1] = h.beta2 * (*s)[1] + h.rest2 * g * g;
    var v = (*s)[1];
    if MOMENTS == 3u {
        v = max(v, (*s)[2]);
        (*s)[2] = v;
    }
    return x - k.size * ((*s)[0] / (sqrt(v * k.unbias + h.inside) + h.outside));
}
