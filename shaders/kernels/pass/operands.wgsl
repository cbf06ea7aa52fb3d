// What the kernels share that take a dense table's products with x, and the sum of its rows, in one read.
// A workgroup takes every so-manyth set of the `args.slots` rows from `args.skip`, and leaves one part
// for `fold`.
//
// The kernel defines `product_in_hand(k)`, and another file defines
//
//   take_up_row(row)       readies the coefficients of the row whose products are in hand
//   coefficient(k, leads)  class k's, which is also stored if the thread `leads`

override THREADS: u32;
override LANES: u32;
override OFFSET: bool;

@group(0) @binding(0) var<storage, read> entries: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> products: array<f32>;
@group(0) @binding(3) var<storage, read_write> coefficients: array<f32>;

fn offset_of(row: u32) -> f32 {
    if OFFSET {
        return targets[row].offset;
    }
    return 0.0;
}

// For each of the first `team` threads: the sum of `value` over the threads in its place in all `teams`.
// All threads of the workgroup must call it.
fn sum_across_teams(thread: u32, value: vec4f, team: u32, teams: u32) -> vec4f {
    // No thread still reads an earlier share.
    workgroupBarrier();
    shares[thread] = value;
    workgroupBarrier();
    var sum = vec4f(0.0);
    if thread < team {
        for (var other = 0u; other < teams; other++) {
            sum += shares[other * team + thread];
        }
    }
    return sum;
}
