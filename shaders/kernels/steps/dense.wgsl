// A thread sums a column over the batch, and steps it.
fn sum_and_step(turn: Turn, thread: u32) {
    for (var i = thread; i < args.len; i += THREADS) {
        let column = i / args.classes;
        var sum = 0.0;
        for (var slot = 0u; slot < turn.rows; slot++) {
            let value = entries[row_of(slot) * (args.width / 4u) + column / 4u][column % 4u];
            sum += out[args.out + slot * args.classes + i % args.classes] * value;
        }
        step_index(i, args.scale * sum, turn.hyper);
    }
}
