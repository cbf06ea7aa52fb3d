// One row's products with x, by a `team` of neighbouring threads. Another file defines `finish_row`,
// which the first of them then runs.

override OFFSET: bool;

// All threads of the workgroup must call it. Those whose team has no row are not `busy`.
fn take_row(slot: u32, thread: u32, team: u32, busy: bool) {
    let row = row_of(slot);
    let leads = busy && thread % team == 0u;
    for (var k = args.first_class; k < args.end_class; k++) {
        var sum = 0.0;
        if busy {
            sum = lane_product(row, k, thread % team, team);
        }
        sum = team_sum(thread, vec4f(sum), team).x;
        if leads {
            if OFFSET {
                sum -= targets[args.first_row + row].offset;
            }
            out[args.out + slot * args.classes + k] = sum;
        }
    }
    if leads && args.end_class == args.classes {
        finish_row(args.first_row + row, args.out + slot * args.classes);
    }
}
