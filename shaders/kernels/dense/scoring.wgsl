// The loss of one row of scores, by one thread. The files in losses/ define
//
//   fn row_loss(row: Row, scale: f32, shape: f32) -> f32
//
// which returns the loss, and replaces the scores by its derivative times `scale`. The kernel defines
// `load_scores(row, col)`.

@group(0) @binding(7) var<storage, read_write> losses: array<u32>;

// Whether a score of the row was not finite.
var<private> diverged: bool;

fn scores(row: Row, col: u32) -> vec4f {
    let z = load_scores(row.index, col);
    diverged |= any(non_finite(z));
    return z;
}

fn set_slopes(row: Row, col: u32, slopes: vec4f) {
    store_out(row.index, col, slopes);
}

fn score_row(index: u32) {
    diverged = false;
    let row = row_at(index);
    let weight = wanted(row, args.target_width);
    let loss = row_loss(row, args.scale * weight, args.shape);
    let sum = bitcast<f32>(losses[args.losses + index]) + weight * loss;
    losses[args.losses + index] = select(bitcast<u32>(sum), INFINITY_BITS, diverged);
}
