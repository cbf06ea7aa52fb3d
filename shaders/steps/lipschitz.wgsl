// SAG's line search on one batch. The first bank holds the batch gradient's squared norm, and the
// second a trial. GAIN becomes the inverse of the smoothness estimate.

const BATCH_LOSS = OWN;

struct Hyper {
    trial: u32, // 0 at the batch's own point
    last: u32,
    scale: f32,
    growth: f32,
    least: f32,
}

fn settle(first: vec4f, second: vec4f, h: Hyper) {
    let loss = h.scale * second.z;
    var gain = scalar(GAIN);
    if h.trial == 0u {
        set_scalar(BATCH_LOSS, loss);
        gain *= h.growth;
    } else if scalar(DONE) == 0.0 {
        let promised = 0.5 * gain * first.x;
        let visible = promised > 1e-6 * scalar(BATCH_LOSS);
        if gain > h.least && visible && loss > scalar(BATCH_LOSS) - promised {
            gain *= 0.5;
        } else {
            set_scalar(DONE, 1.0);
        }
    }
    set_scalar(GAIN, gain);
    set_scalar(STEP, -gain);
    if h.trial == h.last {
        set_scalar(STEP, 0.0);
        set_scalar(DONE, 0.0);
    }
}
