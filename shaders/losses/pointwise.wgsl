// A loss that is a sum over outputs. Another file defines `point_loss` of the error z − y.

struct Point {
    loss: vec4f,
    slope: vec4f,
}

fn row_loss(row: Row, scale: f32, shape: f32) -> f32 {
    var loss = 0.0;
    for (var col = 0u; col < row.len; col += 4u) {
        let y = four_wanted(row, col);
        let point = point_loss(select(vec4f(0.0), scores(row, col) - y, within(col, row.len)), shape);
        loss += total(point.loss);
        set_slopes(row, col, point.slope * scale);
    }
    return loss;
}
