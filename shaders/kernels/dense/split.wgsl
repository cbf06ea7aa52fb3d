// Too few tiles to fill the device share out their sums, and leave the parts for `join`.

@group(0) @binding(6) var<storage, read_write> parts: array<vec4f>;

fn deliver(place: Place, row: u32, col: u32, sum: vec4f) {
    if row < args.rows && col < args.cols {
        parts[(place.part * args.rows + row) * quads(args.cols) + col / 4u] = sum;
    }
}
