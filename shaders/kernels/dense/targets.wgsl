// What each row of scores should have been.

@group(0) @binding(5) var<storage, read> targets: array<f32>;
@group(0) @binding(6) var<storage, read> target_order: array<u32>;

struct Row {
    index: u32,
    len: u32,
    wanted: u32,
}

fn row_at(index: u32) -> Row {
    return Row(index, args.cols, target_order[args.target_order + index] * args.target_width);
}

// Value `i` of the row's target. Past its end this gives the row's weight.
fn wanted(row: Row, i: u32) -> f32 {
    return targets[row.wanted + min(i, args.target_width - 1u)];
}

fn four_wanted(row: Row, col: u32) -> vec4f {
    return vec4f(wanted(row, col), wanted(row, col + 1u), wanted(row, col + 2u), wanted(row, col + 3u));
}
