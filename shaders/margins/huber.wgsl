// The margin is the error, and the slope stops at `cap`. The square loss has no cap.

fn point(z: f32, k: u32, label: f32, summary: vec3f) -> Point {
    let slope = clip(vec4f(z), args.cap).x;
    return Point(slope * (z - 0.5 * slope), slope, select(0.0, 1.0, abs(z) <= args.cap));
}

fn dual(z: f32, label: f32, alpha: f32, q: f32) -> f32 {
    return clip(vec4f(alpha + (z - alpha) / (1.0 + q)), args.cap).x;
}
