// A tiled matrix product. A workgroup owns TILE_ROWS × TILE_COLS of the output and a thread 4 × 4
// of that, in registers. DEPTH steps of both operands pass through workgroup memory at a time.
//
// The files joined to this one define
//   A_ALONG_SUM, B_ALONG_SUM   whether an operand's vec4s run along the sum or across it
//   load_a(row, k, leader), load_b(col, k)
//                              the vec4 that starts there, zero outside the matrix; of the
//                              workgroups that load the same part of A, one is the leader
//   finish(row, col, sum)      the value to store for a complete sum
//   after_tile(row, lane)      run by every thread, once it has stored its part

override TILE_ROWS: u32;
override TILE_COLS: u32;

const DEPTH = 16u;
override THREADS: u32 = TILE_ROWS * TILE_COLS / 16u;
// A tile is DEPTH lines. Lines 4q to 4q + 3 at position p hold the 4 × 4 block that thread
// position p needs at depth 4q, exactly as it lay in memory. Neighbouring threads thus read
// neighbouring vec4s, and the spare vec4 a line spreads the stores over the banks.
override A_PITCH: u32 = TILE_ROWS / 4u + 1u;
override B_PITCH: u32 = TILE_COLS / 4u + 1u;
override A_LEN: u32 = DEPTH * A_PITCH;
override B_LEN: u32 = DEPTH * B_PITCH;

var<workgroup> a_tile: array<vec4f, A_LEN>;
var<workgroup> b_tile: array<vec4f, B_LEN>;

@group(0) @binding(0) var<storage, read> a: array<vec4f>;
@group(0) @binding(1) var<storage, read> b: array<vec4f>;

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

fn store(row: u32, col: u32, sum: vec4f) {
    if row >= args.rows || col >= args.cols {
        return;
    }
    var value = sum;
    if args.resumed != 0u {
        value += out[out_index(row, col)];
    }
    if args.finished != 0u {
        value = finish(row, col, value);
    }
    out[out_index(row, col)] = select(vec4f(0.0), value, within(col, args.cols));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let tiles_across = (args.cols + TILE_COLS - 1u) / TILE_COLS;
    let tile_row = group_index(id) / tiles_across * TILE_ROWS;
    let tile_col = group_index(id) % tiles_across * TILE_COLS;
    if tile_row >= args.rows {
        return;
    }
    let y = lane / (TILE_COLS / 4u);
    let x = lane % (TILE_COLS / 4u);

    var sums = mat4x4f();
    for (var k = args.first; k < args.end; k += DEPTH) {
        for (var n = lane; n < TILE_ROWS * DEPTH / 4u; n += THREADS) {
            let s = slot(n, A_ALONG_SUM, TILE_ROWS, A_PITCH);
            a_tile[s.index] = load_a(tile_row + s.across, k + s.depth, tile_col == 0u);
        }
        for (var n = lane; n < TILE_COLS * DEPTH / 4u; n += THREADS) {
            let s = slot(n, B_ALONG_SUM, TILE_COLS, B_PITCH);
            b_tile[s.index] = load_b(tile_col + s.across, k + s.depth);
        }
        // Both tiles are whole.
        workgroupBarrier();
        // Adding a round's terms to each other first keeps a long sum's rounding small.
        var part = mat4x4f();
        for (var depth = 0u; depth < DEPTH; depth += 4u) {
            let left = a_block(depth, y);
            let right = b_block(depth, x);
            part[0] = accumulate(part[0], left[0], right);
            part[1] = accumulate(part[1], left[1], right);
            part[2] = accumulate(part[2], left[2], right);
            part[3] = accumulate(part[3], left[3], right);
        }
        sums += part;
        // No thread still reads the tiles that the next round overwrites.
        workgroupBarrier();
    }

    let row = tile_row + 4u * y;
    let col = tile_col + 4u * x;
    store(row, col, sums[0]);
    store(row + 1u, col, sums[1]);
    store(row + 2u, col, sums[2]);
    store(row + 3u, col, sums[3]);
    after_tile(tile_row, lane);
}
