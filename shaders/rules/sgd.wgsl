// SGD, with momentum when it keeps a moment. Every form is
// p = βp + gain·g, then x −= direct·g + through·p.

struct Hyper {
    beta: f32,
    undamped: f32,
    nesterov: f32,
    classical: f32,
}

struct Step {
    gain: f32,
    direct: f32,
    through: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    let lr = (*now).lr;
    let gain = select(h.undamped, 1.0, (*now).t == 1.0);
    let inside = select(1.0, lr, h.classical != 0.0);
    let outside = select(lr, 1.0, h.classical != 0.0);
    if MOMENTS == 0u || h.nesterov != 0.0 {
        return Step(gain * inside, lr, h.beta * outside);
    }
    return Step(gain * inside, 0.0, outside);
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    if MOMENTS == 0u {
        return x - k.direct * g;
    }
    (*s)[0] = h.beta * (*s)[0] + k.gain * g;
    return x - (k.direct * g + k.through * (*s)[0]);
}
