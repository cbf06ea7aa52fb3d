// Judges FISTA's trial step, then sets its next length, in GAIN, and its momentum, in TURN. The
// first bank holds the sums of propose.wgsl, and the second the trial.

const TAKEN = OWN;
const LAST_TURN = OWN + 1u;
const THETA = OWN + 2u;

struct Hyper {
    scale: f32,
    least: f32, // a length that is always safe
    convex: u32,
    accelerated: u32,
}

fn settle(first: vec4f, second: vec4f, h: Hyper) {
    let gain = scalar(GAIN);
    let bend = h.scale * second.w;
    let allowed = first.x / gain;
    let falls = h.convex != 0u || scalar(RISE) <= first.z + allowed;
    let taken = gain <= h.least || (is_finite(bend) && is_finite(allowed) && bend <= allowed && falls);
    set_scalar(TAKEN, f32(taken));
    if !taken {
        let cut = select(0.0625, clamp(allowed / bend, 0.0625, 0.5), is_finite(bend) && is_finite(allowed) && bend > 0.0);
        set_scalar(GAIN, max(gain * cut, h.least));
        return;
    }
    set_scalar(GAIN, select(gain, min(gain / 0.9, 1e12), first.x > 0.0));
    let theta = select(max(scalar(THETA), 1.0), 1.0, first.y < 0.0 || h.accelerated == 0u);
    let next = 0.5 + sqrt(0.25 + theta * theta);
    set_scalar(LAST_TURN, scalar(TURN));
    set_scalar(TURN, (theta - 1.0) / next);
    set_scalar(THETA, next);
}
