// One workgroup turns the partial sums into the step's verdict.

override THREADS: u32;

struct Args {
    partials: u32,
    max_norm: f32, // zero for none
    skip_non_finite: u32,
}

@group(1) @binding(0) var<uniform> args: Args;

const NAN_BITS = 0x7fc00000u;

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let lane = thread_of(invocation);
    var mine = vec4f(0.0);
    for (var i = lane; i < args.partials; i += THREADS) {
        mine += partials[i];
    }
    let sum = team_sum(lane, mine, THREADS);
    if lane != 0u {
        return;
    }
    // The norm is root / scale. The two stay apart, since the quotient may overflow.
    var scale = 1.0;
    var root = sqrt(sum.x);
    if sum.y > 0.0 {
        let ordinary = as_written(root * HUGE_SCALE);
        scale = HUGE_SCALE;
        root = sqrt(sum.y + ordinary * ordinary);
    }
    verdict.norm = select(bitcast<u32>(root / scale), NAN_BITS, sum.w > 0.0);
    verdict.factor = bitcast<u32>(1.0);
    if args.max_norm > 0.0 {
        let factor = min(as_written(args.max_norm / (root + 1e-6 * scale)) * scale, 1.0);
        verdict.factor = select(bitcast<u32>(factor), NAN_BITS, sum.w > 0.0);
    }
    verdict.skip = select(0u, args.skip_non_finite, sum.z > 0.0);
    verdict.skipped += verdict.skip;
}
