// A product on cooperative matrices. A tile is 4 × 4 of them, and each of four subgroups owns 2 × 2.
// DEPTH steps of both operands pass through workgroup memory at a time, rounded to f16.

// Four subgroups of the largest size. If they are smaller, the later ones repeat the first four.
override THREADS: u32;

const TILE = 4u * SIDE;
const DEPTH = 32u;
// Lines run as they do in memory. Their spare 16 bytes spread them over the banks.
const SPARE = 8u;
const ROOM = max(TILE * (DEPTH + SPARE), DEPTH * (TILE + SPARE));

var<workgroup> a_tile: array<f16, ROOM>;
var<workgroup> b_tile: array<f16, ROOM>;
var<workgroup> sums: array<f32, TILE * TILE>;

fn pitch(along_sum: bool) -> u32 {
    return select(TILE, DEPTH, along_sum) + SPARE;
}

fn index_of(across: u32, depth: u32, along_sum: bool) -> u32 {
    return select(depth * pitch(false) + across, across * pitch(true) + depth, along_sum);
}

// How far across and how deep a tile's nth four values lie, with n running along memory.
fn spot(n: u32, along_sum: bool) -> vec2u {
    return select(vec2u(4u * n % TILE, 4u * n / TILE), vec2u(4u * n / DEPTH, 4u * n % DEPTH), along_sum);
}

fn left(row: u32, depth: u32) -> Left {
    if A_ALONG_SUM {
        return coopLoadT<Left>(&a_tile[index_of(row, depth, true)], pitch(true));
    }
    return coopLoad<Left>(&a_tile[index_of(row, depth, false)], pitch(false));
}

fn right(col: u32, depth: u32) -> Right {
    if B_ALONG_SUM {
        return coopLoad<Right>(&b_tile[index_of(col, depth, true)], pitch(true));
    }
    return coopLoadT<Right>(&b_tile[index_of(col, depth, false)], pitch(false));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    // A workgroup past the end loads zeros and delivers nothing, since naga forbids it to return.
    let place = place_of(id);
    let y = subgroup / 2u % 2u * 2u * SIDE;
    let x = subgroup % 2u * 2u * SIDE;

    var sum_00 = Sum();
    var sum_01 = Sum();
    var sum_10 = Sum();
    var sum_11 = Sum();
    for (var k = place.first; k < place.end; k += DEPTH) {
        for (var n = lane; n < TILE * DEPTH / 4u; n += THREADS) {
            let p = spot(n, A_ALONG_SUM);
            let q = spot(n, B_ALONG_SUM);
            let from_a = vec4h(load_a(place.row + p.x, k + p.y, place.col == 0u));
            let from_b = vec4h(load_b(place.col + q.x, k + q.y));
            for (var i = 0u; i < 4u; i++) {
                a_tile[index_of(p.x, p.y, A_ALONG_SUM) + i] = from_a[i];
                b_tile[index_of(q.x, q.y, B_ALONG_SUM) + i] = from_b[i];
            }
        }
        // Both tiles are whole.
        workgroupBarrier();
        for (var depth = 0u; depth < DEPTH; depth += SIDE) {
            let upper = left(y, depth);
            let lower = left(y + SIDE, depth);
            let near = right(x, depth);
            let far = right(x + SIDE, depth);
            sum_00 = coopMultiplyAdd(upper, near, sum_00);
            sum_01 = coopMultiplyAdd(upper, far, sum_01);
            sum_10 = coopMultiplyAdd(lower, near, sum_10);
            sum_11 = coopMultiplyAdd(lower, far, sum_11);
        }
        // No thread still reads the tiles that the next round overwrites.
        workgroupBarrier();
    }

    coopStoreT(sum_00, &sums[y * TILE + x], TILE);
    coopStoreT(sum_01, &sums[y * TILE + x + SIDE], TILE);
    coopStoreT(sum_10, &sums[(y + SIDE) * TILE + x], TILE);
    coopStoreT(sum_11, &sums[(y + SIDE) * TILE + x + SIDE], TILE);
    // Which thread holds which sum is the driver's secret, so they are finished from here.
    workgroupBarrier();
    for (var i = 4u * lane; i < TILE * TILE; i += 4u * THREADS) {
        let sum = vec4f(sums[i], sums[i + 1u], sums[i + 2u], sums[i + 3u]);
        deliver(place, place.row + i / TILE, place.col + i % TILE, sum);
    }
}
