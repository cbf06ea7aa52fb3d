// Partial sums over gradients. The lanes of each are
//   x  the squares of ordinary values
//   y  the squares of huge values, scaled down first so that a norm up to f32's range is found
//   z  the count of values that were not finite
//   w  the count of those that clipping by value left so

const HUGE = 0x1p40f;
const HUGE_SCALE = 0x1p-84f;

@group(0) @binding(6) var<storage, read_write> partials: array<vec4f>;

var<workgroup> sums: array<vec4f, THREADS>;

// A tree sum in a fixed order. Every thread of the workgroup must call it.
fn workgroup_sum(lane: u32, value: vec4f) -> vec4f {
    sums[lane] = value;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        // The level below is complete.
        workgroupBarrier();
        if lane < half {
            sums[lane] += sums[lane + half];
        }
    }
    workgroupBarrier();
    return sums[0];
}
