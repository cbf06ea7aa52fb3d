// Multiply-adds and nothing else, to measure the device's arithmetic. A thread takes sixteen values,
// whose chains do not wait for each other.

override THREADS: u32;

struct Args {
    blocks: u32,
    rounds: u32, // a multiple of four
    factor: f32,
    addend: f32,
}

@group(1) @binding(0) var<uniform> args: Args;
@group(0) @binding(0) var<storage, read_write> blocks: array<mat4x4f>;

fn turn(m: mat4x4f) -> mat4x4f {
    let a = vec4f(args.factor);
    let b = vec4f(args.addend);
    return mat4x4f(fma(m[0], a, b), fma(m[1], a, b), fma(m[2], a, b), fma(m[3], a, b));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group_index(id) * THREADS + lane;
    if i < args.blocks {
        var m = blocks[i];
        for (var round = 0u; round < args.rounds; round += 4u) {
            m = turn(turn(turn(turn(m))));
        }
        blocks[i] = m;
    }
}
