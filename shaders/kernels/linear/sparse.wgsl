override SQUARED: bool;

// One lane's share of a sparse row's product with one class of x.
fn lane_product(row: u32, k: u32, lane: u32, team: u32) -> f32 {
    var sum = 0.0;
    let end = starts[row + 1u];
    for (var at = starts[row] + lane; at < end; at += team) {
        let entry = entries[at];
        let a = select(entry.value, entry.value * entry.value, SQUARED);
        sum += a * x[args.x + entry.column * args.classes + k];
    }
    return sum;
}
