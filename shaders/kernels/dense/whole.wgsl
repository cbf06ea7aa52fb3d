// One workgroup takes a tile's whole sum.

fn deliver(place: Place, row: u32, col: u32, sum: vec4f) {
    if row < args.rows && col < args.cols {
        store_out(row, col, result(row, col, sum));
    }
}

fn after_tile(tile_row: u32, lane: u32) {}
