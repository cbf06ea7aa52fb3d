// out = the rows' products with x. LANES threads share a row.

override THREADS: u32;
override LANES: u32;

@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, invocation: Invocation) {
    let thread = thread_of(invocation);
    let wanted = group_index(id) * (THREADS / LANES) + thread / LANES;
    let slot = min(wanted, args.slots - 1u);
    let long = is_long(row_of(slot));
    take_row(slot, thread, LANES, wanted == slot && !long);
    let count = list_long(thread, slot, wanted == slot && long && thread % LANES == 0u);
    for (var index = 0u; index < count; index++) {
        take_row(long_items[index], thread, THREADS, true);
    }
}
