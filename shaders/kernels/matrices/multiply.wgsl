// A product on cooperative matrices, from packed factors to the parts that `join` finishes. A tile is
// 4 × 4 of them, and its subgroups take turns at its four quarters.
//
// These matrices put a module under the Vulkan memory model, for which naga does not mark the accesses
// that other threads may see. So nothing here passes from one thread to another.

override THREADS: u32;

@group(0) @binding(6) var<storage, read_write> sums: array<f32>;
@group(0) @binding(7) var<storage, read_write> factors: array<f16>;

fn left(row: u32, depth: u32) -> Left {
    let start = block_start(row, depth);
    if A_ALONG_SUM {
        return coopLoadT<Left>(&factors[start], SIDE);
    }
    return coopLoad<Left>(&factors[start], SIDE);
}

fn right(col: u32, depth: u32) -> Right {
    let start = block_start(args.part_rows + col, depth);
    if B_ALONG_SUM {
        return coopLoad<Right>(&factors[start], SIDE);
    }
    return coopLoadT<Right>(&factors[start], SIDE);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let place = place_of(id);
    let pitch = 4u * args.part_stride;
    let quarters = select(0u, 4u, place.row < args.rows);
    for (var quarter = subgroup; quarter < quarters; quarter += subgroups) {
        let row = place.row + quarter / 2u * 2u * SIDE;
        let col = place.col + quarter % 2u * 2u * SIDE;
        var sum_00 = Sum();
        var sum_01 = Sum();
        var sum_10 = Sum();
        var sum_11 = Sum();
        for (var depth = place.first; depth < place.end; depth += SIDE) {
            let upper = left(row, depth);
            let lower = left(row + SIDE, depth);
            let near = right(col, depth);
            let far = right(col + SIDE, depth);
            sum_00 = coopMultiplyAdd(upper, near, sum_00);
            sum_01 = coopMultiplyAdd(upper, far, sum_01);
            sum_10 = coopMultiplyAdd(lower, near, sum_10);
            sum_11 = coopMultiplyAdd(lower, far, sum_11);
        }
        // naga fails on an index that is worked out within the call.
        let at_00 = (place.part * args.part_rows + row) * pitch + col;
        let at_01 = at_00 + SIDE;
        let at_10 = at_00 + SIDE * pitch;
        let at_11 = at_10 + SIDE;
        coopStoreT(sum_00, &sums[at_00], pitch);
        coopStoreT(sum_01, &sums[at_01], pitch);
        coopStoreT(sum_10, &sums[at_10], pitch);
        coopStoreT(sum_11, &sums[at_11], pitch);
    }
}
