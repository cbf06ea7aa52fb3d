// The tile spans every score of its rows, so the same workgroup goes on to their loss. The scores reach
// it through workgroup memory, with a spare vec4 in each row to spread a column over the banks.

override SCORE_PITCH: u32 = TILE_COLS / 4u + 1u;
override SCORES: u32 = TILE_ROWS * SCORE_PITCH;

var<workgroup> tile_scores: array<vec4f, SCORES>;

fn score_index(row: u32, col: u32) -> u32 {
    return row % TILE_ROWS * SCORE_PITCH + col / 4u;
}

fn deliver(place: Place, row: u32, col: u32, sum: vec4f) {
    if row < args.rows && col < args.cols {
        tile_scores[score_index(row, col)] = select(vec4f(0.0), result(row, col, sum), within(col, args.cols));
    }
}

fn load_scores(row: u32, col: u32) -> vec4f {
    return tile_scores[score_index(row, col)];
}

fn after_tile(tile_row: u32, lane: u32) {
    // The threads that share a row have all delivered their scores.
    workgroupBarrier();
    if lane < TILE_ROWS && tile_row + lane < args.rows {
        score_row(tile_row + lane);
    }
}
