// A row's coefficient is the loss's weighted slope at the product or, if BENT, the product times its
// curvature at z.

override BENT: bool;

@group(0) @binding(6) var<storage, read_write> z: array<f32>;

fn coefficient(row: u32, product: f32, leads: bool) -> f32 {
    let t = targets[row];
    var value = t.weight * point(product, 0u, t.label, vec3f(0.0)).slope;
    if BENT {
        value = t.weight * point(z[row], 0u, t.label, vec3f(0.0)).curvature * product;
    }
    if leads {
        coefficients[row] = value;
    }
    return value;
}
