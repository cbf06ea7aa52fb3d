// The product is all that this kernel does.
fn after_tile(tile_row: u32, lane: u32) {}
