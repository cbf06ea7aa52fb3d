// The carry is the last step's 1/η. A rate of zero leaves everything as it is.

struct Hyper {
    beta: f32,
    l1: f32,
}

struct Step {
    inverse: f32, // 1/η
    change: f32,  // its rise since the last step
    l1: f32,
    l2: f32,
}

fn prepare(h: Hyper, now: ptr<function, Now>) -> Step {
    if (*now).lr < 1e-30 {
        return Step();
    }
    let inverse = 1.0 / (*now).lr;
    let change = select(inverse - (*now).carry, 0.0, (*now).carry == 0.0);
    (*now).carry = inverse;
    return Step(inverse, change, (*now).t * h.l1, (*now).t * (*now).decay);
}

fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f {
    if k.inverse == 0.0 {
        return x;
    }
    let before = sqrt((*s)[1]);
    (*s)[1] += g * g;
    let after = sqrt((*s)[1]);
    // √v⁺ − √v, without the cancellation.
    let rise = g * g / max(after + before, vec4f(1e-30));
    let q = four_as_written((*s)[0] + g - x * (rise * k.inverse + (h.beta + before) * k.change));
    (*s)[0] = q;
    return (clip(q, k.l1) - q) / ((h.beta + after) * k.inverse + k.l2);
}
