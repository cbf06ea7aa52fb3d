// A product in registers. A thread owns 4 × 4 of the tile or, in a TALL one, that in each half, which
// spares a quarter of the loads. DEPTH steps of both operands pass through workgroup memory at a time.

override TALL: bool;

const DEPTH = 16u;
override HALF_ROWS: u32 = TILE_ROWS >> u32(TALL);
// In every tile, this divides the vec4s of either operand.
override THREADS: u32 = HALF_ROWS * TILE_COLS / 16u;
// A tile is DEPTH lines. Lines 4q to 4q + 3 at position p hold the 4 × 4 block that thread
// position p needs at depth 4q, exactly as it lay in memory. Neighbouring threads thus read
// neighbouring vec4s, and the spare vec4 a line spreads the stores over the banks.
override A_PITCH: u32 = TILE_ROWS / 4u + 1u;
override B_PITCH: u32 = TILE_COLS / 4u + 1u;
override A_LEN: u32 = DEPTH * A_PITCH;
override B_LEN: u32 = DEPTH * B_PITCH;

var<workgroup> a_tile: array<vec4f, A_LEN>;
var<workgroup> b_tile: array<vec4f, B_LEN>;

// Where the nth vec4 of a tile comes from and goes to, with n running along memory.
struct Slot {
    across: u32,
    depth: u32,
    index: u32,
}

fn slot(n: u32, along_sum: bool, side: u32, pitch: u32) -> Slot {
    if along_sum {
        let across = n / (DEPTH / 4u);
        let depth = n % (DEPTH / 4u) * 4u;
        return Slot(across, depth, (depth + across % 4u) * pitch + across / 4u);
    }
    let depth = n / (side / 4u);
    let position = n % (side / 4u);
    return Slot(position * 4u, depth, depth * pitch + position);
}

// Element i is row i of the thread's block of A, at four depths.
fn a_block(depth: u32, position: u32) -> mat4x4f {
    let i = depth * A_PITCH + position;
    let m = mat4x4f(a_tile[i], a_tile[i + A_PITCH], a_tile[i + 2u * A_PITCH], a_tile[i + 3u * A_PITCH]);
    if A_ALONG_SUM {
        return m;
    }
    return transpose(m);
}

// Element k is depth k of the thread's block of B, at four columns.
fn b_block(depth: u32, position: u32) -> mat4x4f {
    let i = depth * B_PITCH + position;
    let m = mat4x4f(b_tile[i], b_tile[i + B_PITCH], b_tile[i + 2u * B_PITCH], b_tile[i + 3u * B_PITCH]);
    if B_ALONG_SUM {
        return transpose(m);
    }
    return m;
}

fn accumulate(sum: vec4f, row: vec4f, block: mat4x4f) -> vec4f {
    return sum + row.x * block[0] + row.y * block[1] + row.z * block[2] + row.w * block[3];
}

fn accumulate_block(sums: mat4x4f, left: mat4x4f, right: mat4x4f) -> mat4x4f {
    return mat4x4f(
        accumulate(sums[0], left[0], right),
        accumulate(sums[1], left[1], right),
        accumulate(sums[2], left[2], right),
        accumulate(sums[3], left[3], right),
    );
}

fn deliver_block(place: Place, row: u32, col: u32, sums: mat4x4f) {
    deliver(place, row, col, sums[0]);
    deliver(place, row + 1u, col, sums[1]);
    deliver(place, row + 2u, col, sums[2]);
    deliver(place, row + 3u, col, sums[3]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let place = place_of(id);
    if place.row >= args.rows {
        return;
    }
    let y = lane / (TILE_COLS / 4u);
    let x = lane % (TILE_COLS / 4u);

    var upper = mat4x4f();
    var lower = mat4x4f();
    for (var k = place.first; k < place.end; k += DEPTH) {
        for (var first = 0u; first < TILE_ROWS * DEPTH / 4u; first += THREADS) {
            let s = slot(first + lane, A_ALONG_SUM, TILE_ROWS, A_PITCH);
            a_tile[s.index] = load_a(place.row + s.across, k + s.depth, place.col == 0u);
        }
        for (var first = 0u; first < TILE_COLS * DEPTH / 4u; first += THREADS) {
            let s = slot(first + lane, B_ALONG_SUM, TILE_COLS, B_PITCH);
            b_tile[s.index] = load_b(place.col + s.across, k + s.depth);
        }
        // Both tiles are whole.
        workgroupBarrier();
        // Adding a round's terms to each other first keeps a long sum's rounding small.
        var upper_round = mat4x4f();
        var lower_round = mat4x4f();
        for (var depth = 0u; depth < DEPTH; depth += 4u) {
            let right = b_block(depth, x);
            upper_round = accumulate_block(upper_round, a_block(depth, y), right);
            if TALL {
                lower_round = accumulate_block(lower_round, a_block(depth, y + HALF_ROWS / 4u), right);
            }
        }
        upper += upper_round;
        lower += lower_round;
        // No thread still reads the tiles that the next round overwrites.
        workgroupBarrier();
    }

    deliver_block(place, place.row + 4u * y, place.col + 4u * x, upper);
    if TALL {
        deliver_block(place, place.row + HALF_ROWS + 4u * y, place.col + 4u * x, lower);
    }
    after_tile(place.row, lane);
}
