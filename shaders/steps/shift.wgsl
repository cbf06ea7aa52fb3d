// An equation's rows after y has moved. The vectors are the offset c − By, the pull, each row's factor
// on rho, c and, as the last, By.

struct Hyper {
    rho: f32,
}

fn apply(v: ptr<function, Values>, h: Hyper) -> vec4f {
    let offset = v[3] - v[6];
    v[1] += h.rho * v[2] * (v[0] - offset);
    v[0] = offset;
    return vec4f(0.0);
}
