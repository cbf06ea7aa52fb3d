#![no_main]

use gradwell_fuzz::{file, read_all};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| read_all(&file("data", bytes)));
