// Adds up the columns of `args.slots` rows of `args.classes` values. A workgroup takes one of `args.len`
// totals over one part of the rows. Those past the last column are of the first one's sizes.

override THREADS: u32;

@group(0) @binding(0) var<storage, read> slopes: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, invocation: Invocation) {
    let thread = thread_of(invocation);
    let k = group_index(id) % args.len;
    let part = group_index(id) / args.len;
    var sum = 0.0;
    for (var row = part * THREADS + thread; row < args.slots; row += args.parts * THREADS) {
        let slope = slopes[row * args.classes + k % args.classes];
        sum += select(slope, abs(slope), k >= args.classes);
    }
    sum = team_sum(thread, vec4f(sum), THREADS).x;
    if thread == 0u && part < args.parts {
        out[group_index(id)] = sum;
    }
}
