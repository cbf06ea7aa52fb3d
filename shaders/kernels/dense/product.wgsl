// What the kernels of a matrix product share. A workgroup owns TILE_ROWS × TILE_COLS of the output,
// over one part of the sum. The files joined to this one define
//
//   A_ALONG_SUM, B_ALONG_SUM   whether an operand's fours run along the sum or across it
//   load_a(row, k, leader), load_b(col, k)
//                              the four that start there, zero outside the matrix; of the
//                              workgroups that load the same part of A, one is the leader
//   finish(row, col, sum)      the value to store for a complete sum
//   deliver(place, row, col, sum)
//                              takes a part's sum, inside the matrix or not
//   after_tile(row, lane)      run by every thread, once it has delivered

override TILE_ROWS: u32;
override TILE_COLS: u32;

struct Place {
    row: u32,
    col: u32,
    part: u32,
    first: u32,
    end: u32,
}

fn place_of(id: vec3u) -> Place {
    let across = (args.cols + TILE_COLS - 1u) / TILE_COLS;
    let tile = group_index(id) / args.parts;
    let part = group_index(id) % args.parts;
    let first = args.first + part * args.part_len;
    let end = min(args.end, first + args.part_len);
    return Place(tile / across * TILE_ROWS, tile % across * TILE_COLS, part, first, end);
}

// What the output is to hold, given this launch's whole sum.
fn result(row: u32, col: u32, sum: vec4f) -> vec4f {
    var value = args.gain * sum;
    if args.resumed != 0u {
        value += load_out(row, col);
    }
    if args.finished != 0u {
        value = finish(row, col, value);
    }
    return value;
}
