struct Hyper {
    beta1: f32,
    rest1: f32, // 1 − β₁
    rate1: f32, // −ln β₁
    beta2: f32,
    rest2: f32,
    rate2: f32,
    rho_zero: f32, // ρ at t = 0
    eps: f32,
}

// The divisor is root·√v + floor, which is 1 until the variance can be trusted.
struct Step {
    size: f32,
    root: f32,
    floor: f32,
}

// ρ∞ − 2tβᵗ/(1 − βᵗ) subtracts two nearly equal numbers. With u = −t ln β it is
// ρ₀ + (2/−ln β)(1 − u/(eᵘ − 1)), and the bracket has a series.
fn rho(h: Hyper, t: f32) -> f32 {
    let u = h.rate2 * t;
    var bracket = u * (0.5 - u * (1.0 / 12.0 - u * u * (1.0 / 720.0 - u * u * (1.0 / 30240.0))));
    if u > 0.5 {
        bracket = 1.0 - u * exp_negative(vec4f(-u)).x / bias_correction(h.rate2, t);
    }
    return h.rho_zero + 2.0 / h.rate2 * bracket;
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    let t = (*now).t;
    let size = (*now).lr / bias_correction(h.rate1, t);
    let r = rho(h, t);
    if r <= 5.0 {
        return Step(size, 0.0, 1.0);
    }
    let limit = 2.0 / h.rest2 - 1.0;
    let rectifier = (r - 4.0) / (limit - 4.0) * ((r - 2.0) / (limit - 2.0)) * (limit / r);
    return Step(size * sqrt(rectifier * bias_correction(h.rate2, t)), 1.0, h.eps);
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.beta1 * (*s)[0] + h.rest1 * g;
    (*s)[1] = h.beta2 * (*s)[1] + h.rest2 * g * g;
    return x - k.size * ((*s)[0] / (k.root * sqrt((*s)[1]) + k.floor));
}
