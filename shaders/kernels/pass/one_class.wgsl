// LANES threads hold a row in registers, sixteen values each, from its product to its term of the sum.

@group(0) @binding(2) var<storage, read> x: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> scratch: array<vec4f>;

var<private> product: f32;

fn product_in_hand(k: u32) -> f32 {
    return product;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, invocation: Invocation) {
    let thread = thread_of(invocation);
    let quads = args.width / 4u;
    let own = thread % LANES + LANES * vec4u(0u, 1u, 2u, 3u);
    // A lane past the row's end repeats the last four values, with no weight.
    let at = min(own, vec4u(quads - 1u));
    let keep = select(vec4f(0.0), vec4f(1.0), own == at);
    let weights = mat4x4f(keep.x * x[at.x], keep.y * x[at.y], keep.z * x[at.z], keep.w * x[at.w]);

    var sums = mat4x4f();
    for (var round = 0u; round < args.rounds; round++) {
        let wanted = (round * args.parts + id.x) * (THREADS / LANES) + thread / LANES;
        let slot = min(wanted, args.slots - 1u);
        let held = (args.skip + slot) * quads + at;
        let a = mat4x4f(entries[held.x], entries[held.y], entries[held.z], entries[held.w]);
        let terms = (a[0] * weights[0] + a[1] * weights[1]) + (a[2] * weights[2] + a[3] * weights[3]);
        product = team_sum(thread, vec4f(total(terms)), LANES).x;
        if wanted == slot {
            let row = args.first_row + args.skip + slot;
            product -= offset_of(row);
            if thread % LANES == 0u {
                products[row] = product;
            }
            take_up_row(row);
            sums += coefficient(0u, thread % LANES == 0u) * a;
        }
    }

    for (var i = 0u; i < 4u; i++) {
        var sum = sum_across_teams(thread, sums[i], LANES, THREADS / LANES);
        if thread < LANES && own[i] < quads {
            if args.accumulate != 0u {
                sum += scratch[id.x * quads + own[i]];
            }
            scratch[id.x * quads + own[i]] = sum;
        }
    }
}
