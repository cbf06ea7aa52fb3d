// How workgroups find their share of many tensors. A piece is a run of one tensor that lies
// within this launch's bindings. A workgroup takes one chunk of a piece, a thread four
// values at a time.

override THREADS: u32;
override MASKED: bool;
override CLIPPED: bool;
// No range may be bound writable twice, so operands that share a buffer are all reached through the
// first one's binding: 0 for the values, 1 for the gradient and 2 for the mask.
override GRADIENT_BINDING: u32;
override MASK_BINDING: u32;

struct Walk {
    table: u32, // where the pieces start in `pieces`, in words
    pieces: u32,
    groups: u32,
    first_partial: u32,
    scale: f32,
    clip: f32,
    parts: u32,      // the planes of a gradient in parts
    parts_from: u32, // the word at which they take over
    part_len: u32,
    unused_0: u32,
    unused_1: u32,
    unused_2: u32,
}

struct Piece {
    first_group: u32,
    len: u32,
    values: u32,   // offsets within the bindings, in words
    gradient: u32,
    state: u32,    // in vec4s
    clock: u32,
    mask: u32,     // the word of the first value's row
    column: u32,   // that value's column
    width: u32,
    lr: f32,
    decay: f32,
    pull: f32,
    shrink: f32,
    deviation: f32, // of the noise
    rank: u32,      // the tensor's
    first: u32,     // the piece's place in it
}

const PIECE_WORDS = 16u;

@group(1) @binding(1) var<storage, read> pieces: array<Piece>;
// A caller's ranges may share a buffer, and one buffer cannot be bound both read-only and
// writable, so all of the caller's are bound writable.
@group(0) @binding(2) var<storage, read_write> mask: array<u32>;

// The last piece that starts at or before `group`.
fn find_piece(walk: Walk, group: u32) -> Piece {
    var first = walk.table / PIECE_WORDS;
    var count = walk.pieces;
    while count > 1u {
        let half = count / 2u;
        first += select(0u, half, pieces[first + half].first_group <= group);
        count -= half;
    }
    return pieces[first];
}

fn mask_at(row: u32) -> u32 {
    if MASK_BINDING == 2u {
        return mask[row];
    }
    return load_word(MASK_BINDING, row);
}

// Which of the four values from `at` exist and lie in a visible row.
fn visible(piece: Piece, at: u32) -> vec4<bool> {
    let present = within(at, piece.len);
    if !MASKED {
        return present;
    }
    let index = min(vec4u(at) + vec4u(0u, 1u, 2u, 3u), vec4u(piece.len - 1u));
    let row = piece.mask + (piece.column + index) / piece.width;
    return present & (vec4u(mask_at(row.x), mask_at(row.y), mask_at(row.z), mask_at(row.w)) != vec4u(0u));
}

fn clip_value(walk: Walk, g: vec4f) -> vec4f {
    if CLIPPED {
        return clip(g, walk.clip);
    }
    return g;
}
