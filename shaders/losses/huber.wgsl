fn point_loss(e: vec4f, delta: f32) -> Point {
    let slope = clip(e, delta);
    return Point(slope * (e - 0.5 * slope), slope);
}
