// The loss as a kernel of its own, for rows too wide for one tile. A thread takes one row.

override THREADS: u32;

fn load_scores(row: u32, col: u32) -> vec4f {
    return load_out(row, col);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = group_index(id) * THREADS + lane;
    if row < args.rows {
        score_row(row);
    }
}
