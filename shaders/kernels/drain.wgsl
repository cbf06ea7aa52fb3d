// Adds one run of values to another, and clears the first. A thread takes one value.

override THREADS: u32;

struct Args {
    source: u32,
    sink: u32,
    len: u32,
}

@group(1) @binding(0) var<uniform> args: Args;
@group(0) @binding(0) var<storage, read_write> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> sink: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group_index(id) * THREADS + lane;
    if i < args.len {
        sink[args.sink + i] += source[args.source + i];
        source[args.source + i] = 0.0;
    }
}
