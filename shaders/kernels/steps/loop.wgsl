// `Steps`: many small stochastic steps in one workgroup, with barriers in place of dispatches. For each batch:
//
//   1. `row_product` and `finish_row` put each row's coefficient, loss′(row·x) − stored, in `out`.
//   2. `sum_and_map`, of dense.wgsl or sparse.wgsl, sums the rows times their coefficients.
//   3. It passes each index of that gradient to `map_index`, which applies the solver's formula.
//
// Threads read each other's writes to storage, so the buffers must be coherent within the workgroup.

struct Step {
    row_indices_start: u32,
    rows: u32,
    hyper: Hyper,
    unused: array<u32, STEP_WORDS - 2u - HYPER_WORDS>,
}

const STEP_WORDS = 16u;

override THREADS: u32;
override LANES: u32;
// A bit for each of the map's vectors that is bound, and for each that is written.
override BOUND: u32;
override WRITTEN: u32;

// lavapipe 22 would compile this kernel again for each dispatch, with its uniforms as constants, and never free the
// result. It leaves alone a uniform that is read through an index which it cannot see.
@group(1) @binding(0) var<uniform> args_array: array<Args, 1>;
var<private> args: Args;

@group(1) @binding(1) var<storage, read> steps: array<Step>;
@group(0) @binding(2) var<storage, read_write> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@group(0) @binding(9) var<storage, read_write> vector_2: array<f32>;
@group(0) @binding(10) var<storage, read_write> vector_3: array<f32>;
@group(0) @binding(11) var<storage, read_write> vector_4: array<f32>;
@group(0) @binding(12) var<storage, read_write> vector_5: array<f32>;
@group(0) @binding(13) var<storage, read_write> vector_6: array<f32>;

fn scalar(slot: u32) -> f32 {
    return bitcast<f32>(atomicLoad(&workspace[slot]));
}

fn map_index(i: u32, batch_gradient: f32, hyper: Hyper) {
    var v = Bindings(x[i], batch_gradient, 0.0, 0.0, 0.0, 0.0, 0.0);
    if has_bit(BOUND, 2u) { v[2] = vector_2[i]; }
    if has_bit(BOUND, 3u) { v[3] = vector_3[i]; }
    if has_bit(BOUND, 4u) { v[4] = vector_4[i]; }
    if has_bit(BOUND, 5u) { v[5] = vector_5[i]; }
    if has_bit(BOUND, 6u) { v[6] = vector_6[i]; }
    apply_formula(&v, i < args.penalized, Penalty(args.l2, args.l1, args.low, args.high), hyper);
    x[i] = v[0];
    if has_bit(WRITTEN, 2u) { vector_2[i] = v[2]; }
    if has_bit(WRITTEN, 3u) { vector_3[i] = v[3]; }
    if has_bit(WRITTEN, 4u) { vector_4[i] = v[4]; }
    if has_bit(WRITTEN, 5u) { vector_5[i] = v[5]; }
    if has_bit(WRITTEN, 6u) { vector_6[i] = v[6]; }
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let thread = thread_of(invocation);
    let launch_args = args_array[unseen_zero];
    args = launch_args;
    let classes = vec2u(launch_args.first_class, launch_args.end_class);
    for (var index = 0u; index < launch_args.rounds; index++) {
        let step = steps[launch_args.lookup_table_start / STEP_WORDS + index];
        batch_start = step.row_indices_start;
        for (var first = 0u; first < step.rows; first += THREADS / LANES) {
            let position = first + thread / LANES;
            row_product(min(position, step.rows - 1u), classes, thread, LANES, position < step.rows);
        }
        // Waits until every row has its coefficients, and no thread still reads x.
        storageBarrier();
        sum_and_map(step, thread);
        // Waits until the whole step is written, since the next batch reads it.
        storageBarrier();
    }
}
