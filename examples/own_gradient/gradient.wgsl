// The loss ½(a·exp(−b·t) + c − y)² of each row in a batch, and the gradient of their mean.

struct Batch {
    size: u32,
    rows: array<u32>,
}

@group(0) @binding(0) var<storage, read> batch: Batch;
@group(0) @binding(1) var<storage, read_write> losses: array<f32>;
@group(0) @binding(2) var<storage, read> samples: array<vec2f>;
@group(0) @binding(3) var<storage, read> p: array<f32, 3>;
@group(0) @binding(4) var<storage, read_write> gradient: array<f32, 3>;

var<workgroup> sums: array<vec3f, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    for (var i = lane; i < batch.size; i += 64u) {
        let t = samples[batch.rows[i]].x;
        let decay = exp(-p[1] * t);
        let error = p[0] * decay + p[2] - samples[batch.rows[i]].y;
        losses[i] = 0.5 * error * error;
        sums[lane] += error * vec3f(decay, -p[0] * t * decay, 1.0);
    }
    workgroupBarrier();
    if lane < 3u {
        var sum = 0.0;
        for (var i = 0u; i < 64u; i++) {
            sum += sums[i][lane];
        }
        gradient[lane] = sum / f32(batch.size);
    }
}
