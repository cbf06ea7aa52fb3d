// Every term goes straight to its sum.

fn add(i: u32, words: vec2u) {
    add_in_memory(i, words);
}

fn open_columns(thread: u32) {}

fn close_columns(thread: u32) {}
