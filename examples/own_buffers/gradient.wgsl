// The gradient of ½(‖p‖ − 1)² for each point p.

@group(0) @binding(0) var<storage, read> points: array<vec2f>;
@group(0) @binding(1) var<storage, read_write> gradient: array<vec2f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&points) {
        gradient[id.x] = points[id.x] - normalize(points[id.x]);
    }
}
