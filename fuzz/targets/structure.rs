#![no_main]

use gradwell::files::{read_graph, read_groups};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = gradwell_fuzz::file("structure", bytes);
    let _ = (read_graph(&path, 5), read_groups(&path, 5));
});
