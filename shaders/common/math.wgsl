// Drivers may assume that no value is NaN: `x != x` folds to false, and max and clamp drop a NaN.
// Only tests on the bits are dependable.
const INFINITY_BITS = 0x7f800000u;
// Those of the least normal number, for zeros to divide by.
const LEAST_BITS = 0x00800000u;

fn non_finite(x: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(x) & vec4u(INFINITY_BITS)) == vec4u(INFINITY_BITS);
}

fn is_nan(x: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(INFINITY_BITS);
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
