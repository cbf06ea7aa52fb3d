fn activate(z: vec4f) -> Activated {
    let on = z > vec4f(0.0);
    return Activated(select(vec4f(0.0), z, on), select(vec4f(0.0), vec4f(1.0), on));
}
