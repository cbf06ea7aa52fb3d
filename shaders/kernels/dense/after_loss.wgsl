// The tile spans every score of its rows, so the same workgroup goes on to their loss.
fn after_tile(tile_row: u32, lane: u32) {
    // The threads that share a row have all stored their scores.
    storageBarrier();
    if lane < TILE_ROWS && tile_row + lane < args.rows {
        score_row(tile_row + lane);
    }
}
