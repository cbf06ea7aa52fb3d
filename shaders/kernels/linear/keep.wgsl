// The margins are all that is wanted.
fn finish_row(row: u32, at: u32) {}
