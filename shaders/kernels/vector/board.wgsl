// A solver's scalars, its partial sums and a list of indices, in one buffer. Floats are kept as
// bits, so that a NaN stays one.

override THREADS: u32;
// The board's layout, in words.
override PARTIALS: u32;
override BANK: u32;
override LIST: u32;

@group(0) @binding(7) var<storage, read_write> board: array<u32>;

var<workgroup> tree: array<vec4f, THREADS>;

fn scalar(slot: u32) -> f32 {
    return bitcast<f32>(board[slot]);
}

fn set_scalar(slot: u32, value: f32) {
    board[slot] = bitcast<u32>(value);
}

fn is_finite(x: f32) -> bool {
    return !non_finite(vec4f(x)).x;
}

// The sum of every thread's value. All threads must call it.
fn workgroup_sum(lane: u32, value: vec4f) -> vec4f {
    // No thread still reads an earlier sum.
    workgroupBarrier();
    tree[lane] = value;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if lane < half {
            tree[lane] += tree[lane + half];
        }
    }
    workgroupBarrier();
    return tree[0];
}

// A bank is a count, then four sums for each workgroup.
fn leave_partial(bank: u32, group: u32, groups: u32, lane: u32, value: vec4f) {
    let sums = workgroup_sum(lane, value);
    if lane == 0u {
        board[PARTIALS + bank * BANK] = groups;
        for (var i = 0u; i < 4u; i++) {
            set_scalar(PARTIALS + bank * BANK + 4u * (group + 1u) + i, sums[i]);
        }
    }
}
