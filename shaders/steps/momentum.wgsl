// Judges FISTA's trial step, then sets its next length, in GAIN, and its momentum, in TURN. The
// first bank holds the sums of propose.wgsl, and the second the trial.

const LAST_TURN = OWN + 1u;
const THETA = OWN + 2u;
const CARRIED = OWN + 3u;

struct Hyper {
    scale: f32,
    least: f32, // a length that is always safe
    convex: u32,
    accelerated: u32,
    foresees: u32, // whether the trial is yet to come, and the point that would follow it is wanted
}

fn settle(first: vec4f, second: vec4f, h: Hyper) {
    let theta = select(max(scalar(THETA), 1.0), 1.0, first.y < 0.0 || h.accelerated == 0u);
    let next = 0.5 + sqrt(0.25 + theta * theta);
    let turn = (theta - 1.0) / next;
    if h.foresees != 0u {
        set_scalar(LOOKAHEAD, 1.0 + turn);
        set_scalar(CARRIED, turn * scalar(TURN));
        return;
    }
    let gain = scalar(GAIN);
    let bend = h.scale * second.w;
    let allowed = first.x / gain;
    let falls = h.convex != 0u || scalar(RISE) <= first.z + allowed;
    let taken = gain <= h.least || (is_finite(bend) && is_finite(allowed) && bend <= allowed && falls);
    set_scalar(LANDED, f32(taken));
    if !taken {
        let cut = select(0.0625, clamp(allowed / bend, 0.0625, 0.5), is_finite(bend) && is_finite(allowed) && bend > 0.0);
        set_scalar(GAIN, max(gain * cut, h.least));
        return;
    }
    set_scalar(GAIN, select(gain, min(gain / 0.9, 1e12), first.x > 0.0));
    set_scalar(LAST_TURN, scalar(TURN));
    set_scalar(TURN, turn);
    set_scalar(THETA, next);
}
