// `SelectColumns` on sparse rows. Each thread owns one row and its cursor, so the entries keep their order.

// Whether the entries are written, or only counted.
override COPIED: bool;

@group(0) @binding(2) var<storage, read> first_copies: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<Entry>;
@group(0) @binding(6) var<storage, read_write> cursors: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = group_index(id) * THREADS + thread;
    if position >= args.rows {
        return;
    }
    let row = args.first_position + position;
    var cursor = cursors[position];
    for (var at = args.first_entry; at < min(row_length(row), args.end_entry); at++) {
        let entry = entries[row_starts[row] + at];
        for (var column = first_copies[entry.column]; column < first_copies[entry.column + 1u]; column++) {
            if COPIED {
                out[cursor] = Entry(column, entry.value * factor(row, column));
            }
            cursor++;
        }
    }
    cursors[position] = cursor;
}
