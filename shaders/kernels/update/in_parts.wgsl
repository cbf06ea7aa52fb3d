// The gradient's end is the sum of the planes that a fused pass left, so the update is its reduction.

@group(0) @binding(7) var<storage, read> planes: array<vec4f>;

fn gradient_at(walk: Walk, at: u32, wanted: vec4<bool>) -> vec4f {
    if at < walk.parts_from {
        return load_gradient(at, wanted);
    }
    let step = walk.part_len / 4u;
    let end = walk.parts * step;
    var index = (at - walk.parts_from) / 4u;
    var sum = vec4f(0.0);
    // Four loads are in flight at once.
    for (; index + 3u * step < end; index += 4u * step) {
        sum += (planes[index] + planes[index + step]) + (planes[index + 2u * step] + planes[index + 3u * step]);
    }
    for (; index < end; index += step) {
        sum += planes[index];
    }
    return select(vec4f(0.0), sum, wanted);
}
