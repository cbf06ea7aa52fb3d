// Huber's loss bends where the error is within δ. For the square loss, δ is past every error.
fn row_bend(row: Row, scale: f32, delta: f32) {
    for (var col = 0u; col < row.len; col += 4u) {
        let bends = abs(scores(row, col) - four_wanted(row, col)) <= vec4f(delta);
        store_out(row.index, col, select(vec4f(0.0), scale * load_out(row.index, col), bends));
    }
}
