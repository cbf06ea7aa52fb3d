// A driver may assume that no value is NaN or infinite, and may regroup sums and products. So `x != x`
// folds to false, max and clamp drop a NaN, and even a test on a result's bits may be folded away.
// Passing the bits through a zero that the compiler cannot see prevents all of these.
@group(1) @binding(2) var<uniform> unseen_zero: u32;

const INFINITY_BITS = 0x7f800000u;
// Those of the least normal number, for zeros to divide by.
const LEAST_BITS = 0x00800000u;

fn bits_of(x: vec4f) -> vec4u {
    return bitcast<vec4u>(x) ^ vec4u(unseen_zero);
}

// x, rounded as it is written: nothing that makes it is regrouped with anything that uses it.
fn four_as_written(x: vec4f) -> vec4f {
    return bitcast<vec4f>(bits_of(x));
}

fn as_written(x: f32) -> f32 {
    return four_as_written(vec4f(x)).x;
}

fn non_finite(x: vec4f) -> vec4<bool> {
    return (bits_of(x) & vec4u(INFINITY_BITS)) == vec4u(INFINITY_BITS);
}

fn is_nan(x: vec4f) -> vec4<bool> {
    return (bits_of(x) & vec4u(0x7fffffffu)) > vec4u(INFINITY_BITS);
}

// In f16. What packing makes of a value past its range is up to the driver, so here it becomes a NaN.
fn to_halves(x: vec4f) -> vec2u {
    let lost = select(vec4u(0u), vec4u(0xffffu), (abs(x) > vec4f(65504.0)) | non_finite(x));
    return vec2u(pack2x16float(x.xy), pack2x16float(x.zw)) | lost.xz | (lost.yw << vec2u(16u));
}

// Clips to ±bound, and lets NaN through.
fn clip(x: vec4f, bound: f32) -> vec4f {
    return select(clamp(x, vec4f(-bound), vec4f(bound)), x, is_nan(x));
}

// eˣ for x ≤ 0, and zero where the result would be denormal.
fn exp_negative(x: vec4f) -> vec4f {
    return select(exp(max(x, vec4f(-87.0))), vec4f(0.0), x < vec4f(-87.0));
}

// 1 − e⁻ᵘ for u ≥ 0, without cancellation near zero.
fn one_minus_exp(u: vec4f) -> vec4f {
    let s = min(u, vec4f(0.35));
    let tail = 1.0 / 120.0 - s * (1.0 / 720.0 - s * (1.0 / 5040.0));
    let near = s * (1.0 - s * (0.5 - s * (1.0 / 6.0 - s * (1.0 / 24.0 - s * tail))));
    return select(1.0 - exp_negative(-u), near, u < vec4f(0.35));
}

// 1 − βᵗ, from −ln β. Written as 1 − pow(0.999, t) it is off by 1e-4.
fn bias_correction(rate: f32, t: f32) -> f32 {
    return one_minus_exp(vec4f(rate * t)).x;
}

fn total(x: vec4f) -> f32 {
    return (x.x + x.y) + (x.z + x.w);
}
