// ROWS rows at a time stay in workgroup memory, from their products to their terms of the sums. A thread
// keeps the weights and the sums of four classes and HELD fours of columns in registers. LANES threads
// span a row, GROUPS such runs span the classes, and those make a team, which takes one row at a time.

override ROWS: u32;
override GROUPS: u32;
override TILE: u32;
override TEAM: u32 = LANES * GROUPS;
override TEAMS: u32 = THREADS / TEAM;
override BY_CLASS: u32 = ROWS * GROUPS;

@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(8) var<storage, read_write> scratch: array<f32>;

var<workgroup> tile: array<vec4f, TILE>;
// Each row's products, and then its coefficients.
var<workgroup> by_class: array<vec4f, BY_CLASS>;

var<private> tile_row: u32;
var<private> offset: f32;

fn product_in_hand(k: u32) -> f32 {
    return by_class[tile_row * GROUPS + k / 4u][k % 4u] - offset;
}

// A column's weights for four classes, and zeros for any that do not exist.
fn load_weights(column: u32, first_class: u32) -> vec4f {
    let classes = min(first_class + vec4u(0u, 1u, 2u, 3u), vec4u(args.classes - 1u));
    let at = min(column, args.width - 1u) * args.classes + classes;
    let exists = within(first_class, args.classes) & vec4<bool>(column < args.width);
    return select(vec4f(0.0), vec4f(x[at.x], x[at.y], x[at.z], x[at.w]), exists);
}

fn store_sums(part: u32, column: u32, first_class: u32, sums: vec4f) {
    for (var i = 0u; i < 4u; i++) {
        if column < args.width && first_class + i < args.classes {
            let at = part * args.len + column * args.classes + first_class + i;
            scratch[at] = sums[i] + select(0.0, scratch[at], args.accumulate != 0u);
        }
    }
}

// One thread replaces a row's products by its coefficients.
fn finish_row(index: u32, row: u32) {
    tile_row = index;
    offset = offset_of(row);
    take_up_row(row);
    for (var group = 0u; group < GROUPS; group++) {
        var four = vec4f(0.0);
        for (var i = 0u; i < 4u; i++) {
            let k = 4u * group + i;
            if k < args.classes {
                products[row * args.classes + k] = product_in_hand(k);
                four[i] = coefficient(k, true);
            }
        }
        by_class[index * GROUPS + group] = four;
    }
}

// Each stage reads what the one before it wrote, so a barrier follows each.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, invocation: Invocation) {
    let thread = thread_of(invocation);
    let quads = args.width / 4u;
    let lane = thread % LANES;
    let group = thread / LANES % GROUPS;
    let team = thread / TEAM;

    var weights: array<mat4x4f, HELD>;
    for (var q = 0u; q < HELD; q++) {
        for (var i = 0u; i < 4u; i++) {
            weights[q][i] = load_weights(4u * (q * LANES + lane) + i, 4u * group);
        }
    }

    var sums = array<mat4x4f, HELD>();
    for (var round = 0u; round < args.rounds; round++) {
        let first = (round * args.parts + id.x) * ROWS;
        let rows = min(ROWS, args.slots - min(first, args.slots));
        for (var i = thread; i < rows * quads; i += THREADS) {
            tile[i] = entries[(args.skip + first) * quads + i];
        }
        workgroupBarrier();
        for (var done = 0u; done < ROWS; done += TEAMS) {
            let index = done + team;
            let is_busy = team < TEAMS && index < rows;
            var four = vec4f(0.0);
            if is_busy {
                for (var q = 0u; q < HELD; q++) {
                    four += weights[q] * tile[index * quads + min(q * LANES + lane, quads - 1u)];
                }
            }
            four = team_sum(thread, four, LANES);
            if is_busy && lane == 0u {
                by_class[index * GROUPS + group] = four;
            }
        }
        workgroupBarrier();
        if thread < rows {
            finish_row(thread, args.first_row + args.skip + first + thread);
        }
        workgroupBarrier();
        for (var index = select(rows, team, team < TEAMS); index < rows; index += TEAMS) {
            let four = by_class[index * GROUPS + group];
            for (var q = 0u; q < HELD; q++) {
                let a = tile[index * quads + min(q * LANES + lane, quads - 1u)];
                sums[q] += mat4x4f(a.x * four, a.y * four, a.z * four, a.w * four);
            }
        }
        workgroupBarrier();
    }

    for (var q = 0u; q < HELD; q++) {
        for (var i = 0u; i < 4u; i++) {
            let sum = sum_across_teams(thread, sums[q][i], TEAM, TEAMS);
            if thread < TEAM {
                store_sums(id.x, 4u * (q * LANES + lane) + i, 4u * group, sum);
            }
        }
    }
}
