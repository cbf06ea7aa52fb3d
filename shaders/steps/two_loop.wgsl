// L-BFGS's recursion, on coefficients. Pairs lie in a ring; a loop reads each one's dot with the
// vector in hand from DOTS, and leaves each one's factor in FACTORS.

const UPHILL = 3.0;
const RING = 32u;
const DOTS = 32u;
const WITH_NEWEST = 64u; // each step's dot with the newest change of gradient
const FACTORS = 96u;
const INVERSES = 128u;   // 1/(s·y), or 0 for a pair that is left out
const CROSS = 160u;      // s_i·y_j at RING·j + i, for i no newer than j

struct Hyper {
    second_loop: u32,
    count: u32,
    newest: u32,
    fresh: u32, // whether the newest pair is new; the first bank then holds its y·My
}

fn enrol(bend: f32, h: Hyper) {
    for (var i = 0u; i < h.count; i++) {
        set_scalar(CROSS + RING * h.newest + i, scalar(WITH_NEWEST + i));
        if scalar(DONE) == UPHILL {
            set_scalar(INVERSES + i, 0.0);
        }
    }
    let own = scalar(WITH_NEWEST + h.newest);
    let kept = is_finite(own) && is_finite(bend) && own > 1e-10 * bend && min(own, bend) > 1e-35;
    set_scalar(INVERSES + h.newest, select(0.0, 1.0 / own, kept));
    if kept {
        set_scalar(GAIN, own / bend);
    }
}

// The pair of this age, the newest being 0.
fn aged(age: u32, h: Hyper) -> u32 {
    return (h.newest + h.count - age) % h.count;
}

fn settle(first: vec4f, second: vec4f, h: Hyper) {
    if h.second_loop == 0u {
        if h.fresh != 0u {
            enrol(first.x, h);
        }
        for (var age = 0u; age < h.count; age++) {
            let i = aged(age, h);
            var sum = scalar(DOTS + i);
            for (var newer = 0u; newer < age; newer++) {
                let j = aged(newer, h);
                sum -= scalar(FACTORS + j) * scalar(CROSS + RING * j + i);
            }
            set_scalar(FACTORS + i, scalar(INVERSES + i) * sum);
        }
        return;
    }
    for (var age = h.count; age > 0u; age--) {
        let j = aged(age - 1u, h);
        var sum = scalar(GAIN) * scalar(DOTS + j);
        for (var older = age; older < h.count; older++) {
            let i = aged(older, h);
            sum += scalar(FACTORS + i) * scalar(CROSS + RING * j + i);
        }
        set_scalar(FACTORS + j, scalar(FACTORS + j) - scalar(INVERSES + j) * sum);
    }
}
