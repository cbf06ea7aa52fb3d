// VARIANT is 1 when centred. Momentum, if there is any, is the last moment.

struct Hyper {
    alpha: f32,
    rest: f32, // 1 − α
    momentum: f32,
    inside: f32,
    outside: f32,
}

struct Step {
    size: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    return Step((*now).lr);
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    (*s)[0] = h.alpha * (*s)[0] + h.rest * g * g;
    var spread = (*s)[0];
    if VARIANT == 1u {
        (*s)[1] = h.alpha * (*s)[1] + h.rest * g;
        // Rounding can leave the variance of a steady gradient below zero.
        spread = max(spread - (*s)[1] * (*s)[1], vec4f(0.0));
    }
    var direction = g / (sqrt(spread + h.inside) + h.outside);
    if MOMENTS > VARIANT + 1u {
        direction += h.momentum * (*s)[VARIANT + 1u];
        (*s)[VARIANT + 1u] = direction;
    }
    return x - k.size * direction;
}
