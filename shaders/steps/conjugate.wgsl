// The scalars of conjugate gradients. The first bank holds the residual's squared norm or, in
// phase 1, the direction's curvature.

const RESIDUAL = OWN;
const TARGET = OWN + 1u;
const FIRST_GRADIENT = OWN + 2u;
const PROMISED = OWN + 3u; // how far the steps so far lower the quadratic

struct Hyper {
    phase: u32, // 0: a solve begins; 1: set the step, in GAIN; 2: set the turn
    share: f32, // of the first residual, at which to stop; if 0, it shrinks with the gradient
}

fn settle(first: vec4f, second: vec4f, h: Hyper) {
    let value = first.x;
    if h.phase == 1u {
        set_scalar(GAIN, select(1.0, scalar(RESIDUAL) / value, value > 1e-10 * scalar(RESIDUAL)));
        set_scalar(PROMISED, scalar(PROMISED) + 0.5 * scalar(GAIN) * scalar(RESIDUAL));
        return;
    }
    if h.phase == 0u {
        set_scalar(PROMISED, 0.0);
        let initial = max(max(scalar(FIRST_GRADIENT), value), 1e-37);
        set_scalar(FIRST_GRADIENT, initial);
        set_scalar(TARGET, value * select(min(0.25, sqrt(value / initial)), h.share, h.share > 0.0));
    } else {
        set_scalar(TURN, value / max(scalar(RESIDUAL), 1e-37));
    }
    set_scalar(RESIDUAL, value);
    set_scalar(DONE, select(1.0, 0.0, is_finite(value) && value > scalar(TARGET)));
}
