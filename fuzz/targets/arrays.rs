//! The input is read as it is, and as a recipe for a zip file, whose checksums no mutation would meet.
//! A recipe has a line `name type order shape data` for each array.
#![no_main]

use std::io::{Cursor, Write};

use gradwell_fuzz::{file, read_all};
use zip::write::{SimpleFileOptions, ZipWriter};

fn zipped(recipe: &[u8]) -> Option<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for line in recipe.split(|&byte| byte == b'\n') {
        let mut words = line.splitn(5, |&byte| byte == b' ');
        let mut word = || str::from_utf8(words.next()?).ok();
        let (name, kind, order, shape) = (word()?, word()?, word()?, word()?);
        let order = if order == "F" { "True" } else { "False" };
        let header = format!("{{'descr':'{kind}','fortran_order':{order},'shape':({shape})}}\n");
        let len = (header.len() as u16).to_le_bytes();
        let array = [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), words.next()?].concat();
        let stored =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(format!("{name}.npy"), stored).ok()?;
        zip.write_all(&array).ok()?;
    }
    zip.finish().ok().map(Cursor::into_inner)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read_all(&file("data.npz", zipped(bytes).as_deref().unwrap_or(bytes)));
});
