// out = the rows' products with x. LANES neighbouring threads share a row, and add their parts in
// workgroup memory. Another file defines `finish_row`, which the first of them then runs.

override THREADS: u32;
override LANES: u32;
override SQUARED: bool;
override OFFSET: bool;

@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

var<workgroup> shares: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let slot = group_index(id) * (THREADS / LANES) + thread / LANES;
    let lane = thread % LANES;
    let row = row_of(min(slot, args.slots - 1u));
    let leads = lane == 0u && slot < args.slots;
    for (var k = args.first_class; k < args.end_class; k++) {
        var sum = lane_product(row, k, lane);
        if LANES > 1u {
            // A thread reads only shares that their owners have finished with.
            for (var half = LANES / 2u; half > 0u; half /= 2u) {
                shares[thread] = sum;
                workgroupBarrier();
                if lane < half {
                    sum += shares[thread + half];
                }
                workgroupBarrier();
            }
        }
        if leads {
            if OFFSET {
                sum -= targets[args.first_row + row].offset;
            }
            out[args.out + slot * args.classes + k] = sum;
        }
    }
    if leads && args.end_class == args.classes {
        finish_row(args.first_row + row, args.out + slot * args.classes);
    }
}
