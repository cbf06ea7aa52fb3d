// A launch is a line of workgroups. A grid side holds at most 65,535, so a long line is folded
// into rows of GRID_WIDTH, and the groups past its end return at once.
override GRID_WIDTH: u32;

fn group_index(id: vec3u) -> u32 {
    return id.y * GRID_WIDTH + id.x;
}

// Which of the four values from `first` lie before `end`.
fn within(first: u32, end: u32) -> vec4<bool> {
    return vec4u(first) + vec4u(0u, 1u, 2u, 3u) < vec4u(end);
}
