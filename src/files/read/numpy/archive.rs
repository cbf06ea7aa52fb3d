//! The zip file that holds named arrays.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};

use zip::{CompressionMethod, ZipArchive};

use super::array::Array;
use crate::files::read::place::{Place, quoted};
use crate::files::read::source::{BLOCK, DEFLATE_RATIO, Source};
use crate::memory::reserve;
use crate::{Error, Result};

trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

pub(super) struct Archive<'a> {
    pub place: Place<'a>,
    zip: ZipArchive<Box<dyn Seekable>>,
    len: u64,
    /// In lower case.
    names: Vec<String>,
}

impl<'a> Archive<'a> {
    pub fn open(source: Source<'a>) -> Result<Self> {
        let place = source.place;
        let (len, file): (_, Box<dyn Seekable>) = if source.is_plain {
            let file = File::open(place.0).map_err(|cause| Error::io(place.0, cause))?;
            (source.most, Box::new(BufReader::with_capacity(BLOCK, file)))
        } else {
            let bytes = in_memory(source)?;
            (bytes.len() as u64, Box::new(Cursor::new(bytes)))
        };
        let broken = |cause| place.fault(format!("it is cut short, or not a .npz file ({cause})"));
        let zip = ZipArchive::new(file).map_err(broken)?;
        let names: Vec<_> =
            zip.file_names().map(|name| name.unwrap_or_default().to_lowercase()).collect();
        if !names.iter().any(|name| name.ends_with(".npy")) {
            return Err(place.fault(
                "it is a zip file with no NumPy array: unpack it, or save a spreadsheet as CSV",
            ));
        }
        Ok(Self { place, zip, len, names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.index(name).is_some()
    }

    pub fn array(&mut self, name: &'static str) -> Result<Array<'_>> {
        let place = self.place;
        let Some(index) = self.index(name) else {
            let held = self.names.iter().take(8).map(|name| quoted(name.trim_end_matches(".npy")));
            return Err(place.fault(format!(
                "it has no array {name}, but {}: save it with numpy.savez(file, X=X, y=y) or \
                 scipy.sparse.save_npz",
                Vec::from_iter(held).join(", ")
            )));
        };
        let member = self.zip.by_index(index).map_err(|e| place.fault(format!("{name}: {e}")))?;
        let is_stored = member.compression() == CompressionMethod::Stored;
        let most = self.len.saturating_mul(if is_stored { 1 } else { DEFLATE_RATIO });
        Array::open(place, name, most.min(member.size()), Box::new(member))
    }

    /// Letter case matters only between two arrays that differ in nothing else.
    fn index(&self, name: &str) -> Option<usize> {
        let file = format!("{name}.npy");
        let loosely = || self.names.iter().position(|known| known.eq_ignore_ascii_case(&file));
        self.zip.index_for_name(&file).or_else(loosely)
    }
}

/// A zip file's directory is at its end.
fn in_memory(Source { place, mut gauge, mut bytes, .. }: Source<'_>) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    loop {
        (gauge.check_memory(all.len()).and_then(|()| reserve(&mut all, BLOCK)))
            .map_err(|limit| place.past(limit))?;
        let mut block = bytes.by_ref().take(BLOCK as u64);
        if block.read_to_end(&mut all).map_err(|cause| place.unreadable(cause))? == 0 {
            return Ok(all);
        }
    }
}
