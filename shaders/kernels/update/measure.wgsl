// One partial sum for each chunk of gradient.

struct Args {
    walk: Walk,
}

@group(1) @binding(0) var<uniform> args: Args;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, invocation: Invocation) {
    let lane = thread_of(invocation);
    let group = group_index(id);
    if group >= args.walk.groups {
        return;
    }
    let piece = find_piece(args.walk, group);
    let at = ((group - piece.first_group) * THREADS + lane) * 4u;

    var mine = vec4f(0.0);
    if at < piece.len {
        let raw = gradient_at(args.walk, piece.gradient + at, visible(piece, at)) * args.walk.scale;
        let g = clip_value(args.walk, raw);
        let size = select(abs(g), vec4f(0.0), non_finite(g));
        let huge = select(vec4f(0.0), four_as_written(size * HUGE_SCALE), size > vec4f(HUGE));
        let ordinary = select(size, vec4f(0.0), size > vec4f(HUGE));
        mine = vec4f(
            dot(ordinary, ordinary),
            dot(huge, huge),
            f32(any(non_finite(raw))),
            f32(any(non_finite(g))),
        );
    }
    let sum = team_sum(lane, mine, THREADS);
    if lane == 0u {
        partials[args.walk.first_partial + group] = sum;
    }
}
