fn point_loss(e: vec4f, shape: f32) -> Point {
    return Point(0.5 * e * e, e);
}
