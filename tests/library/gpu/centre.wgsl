// The gradient of the mean of ½(x − row)², where a row's value is its index.

struct Batch {
    size: u32,
    rows: array<u32>,
}

@group(0) @binding(0) var<storage, read> batch: Batch;
@group(0) @binding(1) var<storage, read_write> losses: array<f32>;
// The value, then its gradient.
@group(0) @binding(2) var<storage, read_write> x: array<f32, 2>;

@compute @workgroup_size(1)
fn main() {
    x[1] = 0.0;
    for (var i = 0u; i < batch.size; i++) {
        let error = x[0] - f32(batch.rows[i]);
        losses[i] = 0.5 * error * error;
        x[1] += error / f32(batch.size);
    }
}
