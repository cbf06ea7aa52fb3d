// One workgroup takes a tile's whole sum.
fn deliver(place: Place, row: u32, col: u32, sum: vec4f) {
    if row < args.rows && col < args.cols {
        store(row, col, sum);
    }
}
