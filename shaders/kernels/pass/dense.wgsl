// A dense table's products with x, and the sum of its rows, in one read. LANES threads hold a row in
// registers, sixteen values each, from its product to its term of the sum. A workgroup takes every
// so-manyth set of rows, and leaves one part for `fold`.
//
// Another file defines `coefficient(row, product, leads)`.

override THREADS: u32;
override LANES: u32;
override OFFSET: bool;

@group(0) @binding(0) var<storage, read> entries: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> products: array<f32>;
@group(0) @binding(2) var<storage, read> x: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> coefficients: array<f32>;
@group(0) @binding(8) var<storage, read_write> scratch: array<vec4f>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quads = args.width / 4u;
    let own = thread % LANES + LANES * vec4u(0u, 1u, 2u, 3u);
    // A lane past the row's end repeats the last four values, with no weight.
    let at = min(own, vec4u(quads - 1u));
    let keep = select(vec4f(0.0), vec4f(1.0), own == at);
    let weights = mat4x4f(keep.x * x[at.x], keep.y * x[at.y], keep.z * x[at.z], keep.w * x[at.w]);

    var sums = mat4x4f();
    for (var round = 0u; round < args.rounds; round++) {
        let wanted = (round * args.parts + id.x) * (THREADS / LANES) + thread / LANES;
        let slot = min(wanted, args.slots - 1u);
        let held = slot * quads + at;
        let a = mat4x4f(entries[held.x], entries[held.y], entries[held.z], entries[held.w]);
        let terms = (a[0] * weights[0] + a[1] * weights[1]) + (a[2] * weights[2] + a[3] * weights[3]);
        var product = team_sum(thread, vec4f(total(terms)), LANES).x;
        if wanted == slot {
            let row = args.first_row + slot;
            if OFFSET {
                product -= targets[row].offset;
            }
            if thread % LANES == 0u {
                products[row] = product;
            }
            sums += coefficient(row, product, thread % LANES == 0u) * a;
        }
    }

    for (var i = 0u; i < 4u; i++) {
        // No thread still reads an earlier share.
        workgroupBarrier();
        shares[thread] = sums[i];
        workgroupBarrier();
        if thread < LANES && own[i] < quads {
            var sum = vec4f(0.0);
            for (var other = thread; other < THREADS; other += LANES) {
                sum += shares[other];
            }
            if args.accumulate != 0u {
                sum += scratch[id.x * quads + own[i]];
            }
            scratch[id.x * quads + own[i]] = sum;
        }
    }
}
