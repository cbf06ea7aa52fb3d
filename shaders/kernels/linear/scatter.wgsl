// Adds each row's entries, times its coefficient, to their columns' sums. LANES neighbouring threads
// share one class of one row.

override LANES: u32;
// Whether the columns that the rows touch are listed on the board.
override LAZY: bool;

@group(0) @binding(2) var<storage, read> norms: array<f32>;
@group(0) @binding(5) var<storage, read> coefficients: array<f32>;

fn add(i: u32, term: f32) {
    let words = to_fixed(term);
    let at = sum_slot(args.width, i);
    let before = atomicAdd(&scratch[at], words.x);
    atomicAdd(&scratch[at + 1u], words.y + u32(before + words.x < before));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let classes = select(args.classes, 1u, GRAM);
    let index = group_index(id) * (THREADS / LANES) + thread / LANES;
    if index >= args.slots * classes {
        return;
    }
    let k = index % classes;
    let row = row_of(index / classes);
    var largest = largest_coefficient();
    if DEFERRED {
        largest = bitcast<f32>(max(LEAST_BITS, atomicLoad(&board[LARGEST])));
        if index == 0u {
            atomicStore(&board[UNIT], bitcast<u32>(args.scale * args.cap * largest));
        }
    }
    let coefficient = coefficients[args.u + index] / largest / args.cap;
    let end = starts[row + 1u];
    for (var at = starts[row] + thread % LANES; at < end; at += LANES) {
        let entry = entries[at];
        if LAZY && k == 0u && atomicOr(&scratch[entry.column], MARK) < MARK {
            atomicStore(&board[LIST + 1u + atomicAdd(&board[LIST], 1u)], entry.column);
        }
        let term = coefficient * (entry.value / norms[entry.column]);
        if GRAM {
            for (var next = starts[row]; next < end; next++) {
                let other = entries[next];
                add(entry.column * args.width + other.column, term * (other.value / norms[other.column]));
            }
        } else if term != 0.0 {
            add(entry.column * classes + k, term);
        }
    }
}
