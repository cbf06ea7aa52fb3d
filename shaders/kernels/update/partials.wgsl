// Partial sums over gradients. The lanes of each are
//   x  the squares of ordinary values
//   y  the squares of huge values, scaled down first so that a norm up to f32's range is found
//   z  the count of values that were not finite
//   w  the count of those that clipping by value left so

const HUGE = 0x1p40f;
const HUGE_SCALE = 0x1p-84f;

@group(0) @binding(6) var<storage, read_write> partials: array<vec4f>;
