//! The input's first ten bytes are the labels' file, and the rest the images'.
#![no_main]

use gradwell_fuzz::{file, read_all};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (labels, images) = bytes.split_at(bytes.len().min(10));
    file("labels-idx1", labels);
    read_all(&file("images-idx3", images));
});
