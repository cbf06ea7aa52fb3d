// Sums a dense table's rows, each times its coefficient. A workgroup takes QUADS vec4 columns of one
// class over one part of the rows. Its LANES threads for each column take turns at the rows, and
// add their sums in workgroup memory.

override QUADS: u32;
override LANES: u32;
override THREADS: u32 = QUADS * LANES;

@group(0) @binding(0) var<storage, read> entries: array<vec4f>;
@group(0) @binding(5) var<storage, read> coefficients: array<f32>;
@group(0) @binding(8) var<storage, read_write> scratch: array<f32>;

var<workgroup> shares: array<vec4f, THREADS>;

fn term(slot: u32, quad: u32, k: u32) -> vec4f {
    return coefficients[args.u + slot * args.classes + k] * entries[row_of(slot) * (args.width / 4u) + quad];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let strips = (args.width / 4u + QUADS - 1u) / QUADS;
    let k = group_index(id) % args.classes;
    let quad = group_index(id) / args.classes % strips * QUADS + thread % QUADS;
    let part = group_index(id) / args.classes / strips;
    let lane = thread / QUADS;
    let inside = 4u * quad < args.width && part < args.parts;

    let size = (args.slots + args.parts - 1u) / args.parts;
    let end = select(0u, min(args.slots, (part + 1u) * size), inside);
    var sum = vec4f(0.0);
    // Two levels keep a long sum's rounding small.
    for (var first = part * size + lane; first < end; first += 64u * LANES) {
        var inner = vec4f(0.0);
        for (var slot = first; slot < min(end, first + 64u * LANES); slot += LANES) {
            inner += term(slot, quad, k);
        }
        sum += inner;
    }
    if LANES > 1u {
        for (var half = LANES / 2u; half > 0u; half /= 2u) {
            shares[thread] = sum;
            workgroupBarrier();
            if lane < half {
                sum += shares[thread + half * QUADS];
            }
            workgroupBarrier();
        }
    }
    if lane == 0u && inside {
        for (var column = 0u; column < 4u; column++) {
            let i = (4u * quad + column) * args.classes + k;
            if args.parts == 1u {
                store_sum(i, sum[column]);
            } else {
                scratch[part * args.len + i] = sum[column];
            }
        }
    }
}
