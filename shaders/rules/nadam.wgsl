// The carry is the product of the momentum coefficients so far.

struct Hyper {
    beta1: f32,
    rest1: f32, // 1 − β₁
    beta2: f32,
    rest2: f32,
    rate2: f32, // −ln β₂
    ramp: f32,  // −ψ ln 0.96
    eps: f32,
}

struct Step {
    direct: f32,
    through: f32,
    unbias: f32,
}

fn mu(h: Hyper, t: f32) -> f32 {
    return 0.5 * h.beta1 * (1.0 + bias_correction(h.ramp, t));
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    let t = (*now).t;
    let present = mu(h, t);
    let next = mu(h, t + 1.0);
    let product = select((*now).carry, 1.0, t == 1.0) * present;
    (*now).carry = product;
    return Step(
        (*now).lr * (1.0 - present) / (1.0 - product),
        (*now).lr * next / (1.0 - product * next),
        1.0 / bias_correction(h.rate2, t),
    );
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.beta1 * (*s)[0] + h.rest1 * g;
    (*s)[1] = h.beta2 * (*s)[1] + h.rest2 * g * g;
    return x - (k.direct * g + k.through * (*s)[0]) / (sqrt((*s)[1] * k.unbias) + h.eps);
}
