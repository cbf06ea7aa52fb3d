// One row's margins, computed by a `team` of neighbouring threads. The team's first thread writes them to `out`, and
// then calls `finish_row`, which loss_derivatives.wgsl or margins_only.wgsl defines.

override HAS_OFFSETS: bool;

// All threads of the workgroup must call it. A team that has no row is not `is_active`. The range of `classes`
// is that of `args`, but comes from a value that the compiler knows to be uniform, as a barrier in the loop requires.
fn row_product(position: u32, classes: vec2u, thread: u32, team: u32, is_active: bool) {
    let row = row_index(position);
    let is_leader = is_active && thread % team == 0u;
    for (var k = classes.x; k < classes.y; k++) {
        var sum = 0.0;
        if is_active {
            sum = partial_dot(row, k, thread % team, team);
        }
        sum = team_sum(thread, vec4f(sum), team).x;
        if is_leader {
            if HAS_OFFSETS {
                sum -= targets[args.first_row + row].offset;
            }
            out[args.out_start + position * args.classes + k] = sum;
        }
    }
    if is_leader && args.end_class == args.classes {
        finish_row(args.first_row + row, args.out_start + position * args.classes);
    }
}
