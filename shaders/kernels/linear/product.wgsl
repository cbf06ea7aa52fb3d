// `MatVec`: out = X·x. A team of LANES neighbouring threads shares a row.

override THREADS: u32;
override LANES: u32;

@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, invocation: Invocation) {
    let thread = thread_of(invocation);
    let unclamped = group_index(id) * (THREADS / LANES) + thread / LANES;
    // A team past the last row is inactive, but must still reach the barriers.
    let position = min(unclamped, args.rows - 1u);
    let is_long_row = is_long(row_index(position));
    let classes = vec2u(args.first_class, args.end_class);
    row_product(position, classes, thread, LANES, unclamped == position && !is_long_row);
    let count = list_long_rows(thread, position, unclamped == position && is_long_row && thread % LANES == 0u);
    for (var index = 0u; index < count; index++) {
        row_product(long_items[index], classes, thread, THREADS, true);
    }
}
