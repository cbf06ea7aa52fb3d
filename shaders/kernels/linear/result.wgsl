// Where the sums over rows end up: out = scale·sum + l2·x, or added to what `out` holds.

@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

fn store_sum(i: u32, sum: f32) {
    var value = args.scale * sum;
    if args.accumulate != 0u {
        value += out[args.out + i];
    } else if i < args.penalized {
        value += args.l2 * x[args.x + i];
    }
    out[args.out + i] = value;
}
