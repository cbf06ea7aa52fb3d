// The gradient's end is the sum of the planes that a fused pass left, so the update is its reduction.
// There are at most 32. They are added as a tree, so that no load waits for another.

@group(0) @binding(7) var<storage, read> planes: array<vec4f>;

fn plane_pair(walk: Walk, index: u32, first: u32) -> vec4f {
    let pair = vec2u(first, first + 1u);
    let at = index + min(pair, vec2u(walk.parts - 1u)) * (walk.part_len / 4u);
    let zero = vec4f(0.0);
    return select(zero, planes[at.x], pair.x < walk.parts) + select(zero, planes[at.y], pair.y < walk.parts);
}

fn eight_planes(walk: Walk, index: u32, first: u32) -> vec4f {
    let low = plane_pair(walk, index, first) + plane_pair(walk, index, first + 2u);
    return low + (plane_pair(walk, index, first + 4u) + plane_pair(walk, index, first + 6u));
}

fn gradient_at(walk: Walk, at: u32, wanted: vec4<bool>) -> vec4f {
    if at < walk.parts_from {
        return load_wanted(GRADIENT_BINDING, at, wanted);
    }
    let index = (at - walk.parts_from) / 4u;
    var sum = eight_planes(walk, index, 0u);
    if walk.parts > 8u {
        sum += eight_planes(walk, index, 8u);
    }
    if walk.parts > 16u {
        sum += eight_planes(walk, index, 16u) + eight_planes(walk, index, 24u);
    }
    return select(vec4f(0.0), sum, wanted);
}
