// Too few tiles to fill the device share out their sums, and leave the parts for `join`.

@group(0) @binding(6) var<storage, read_write> parts: array<vec4f>;

fn part_index(part: u32, row: u32, col: u32) -> u32 {
    return (part * args.part_rows + row) * args.part_stride + col / 4u;
}

fn deliver(place: Place, row: u32, col: u32, sum: vec4f) {
    if row < args.rows && col < args.cols {
        parts[part_index(place.part, row, col)] = sum;
    }
}

fn after_tile(tile_row: u32, lane: u32) {}
