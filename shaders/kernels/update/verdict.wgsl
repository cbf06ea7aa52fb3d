// What the look at a step's gradients found.
struct Verdict {
    factor: u32, // the bits of an f32, which may be NaN
    norm: u32,   // likewise
    skip: u32,
    skipped: u32,
}

@group(0) @binding(5) var<storage, read_write> verdict: Verdict;
