// The arguments of every kernel on a table of rows. A slot is a place in the launch's rows: those
// that `list` names, or else the table's own from `skip`. Offsets count words.
struct Args {
    table: u32, // where looped steps are listed
    slots: u32,
    skip: u32,
    list: u32,
    first_row: u32, // the table's place in the whole data set
    width: u32,
    classes: u32,
    first_class: u32,
    end_class: u32,
    x: u32,
    u: u32,
    out: u32,
    len: u32,
    parts: u32,
    rounds: u32,
    long: u32,
    penalized: u32,
    accumulate: u32,
    scale: f32,
    bound: f32, // on a sparse sum, in units of its column's norm and the largest coefficient
    l2: f32,
    l1: f32,
    low: f32,
    high: f32,
    gamma: f32,
    cap: f32,
    stiff: f32,
    stiff_per_norm: f32,
    importance: f32,
    // An array of uniforms needs whole fours of words.
    unused_0: u32,
    unused_1: u32,
    unused_2: u32,
}

override LISTED: bool;

@group(0) @binding(4) var<storage, read> list: array<u32>;

// Where the batch in hand is listed, in a kernel that takes several.
var<private> list_start: u32;

fn row_of(slot: u32) -> u32 {
    if LISTED {
        return list[args.list + list_start + args.skip + slot];
    }
    return args.skip + slot;
}
