//! An open file, and errors that name it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Libsvm,
    Table,
    Npz,
    Idx,
}

pub(super) struct Source<'a> {
    pub place: Place<'a>,
    pub gzipped: bool,
    pub bytes: Box<dyn BufRead>,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        Self::new(path, BufReader::new(File::open(path).map_err(|cause| Error::io(path, cause))?))
    }

    pub fn new(path: &'a Path, mut bytes: impl BufRead + 'static) -> Result<Self> {
        let place = Place(path);
        let gzipped = bytes.fill_buf().map_err(|e| place.unreadable(e))?.starts_with(&[0x1f, 0x8b]);
        let bytes: Box<dyn BufRead> = if gzipped {
            Box::new(BufReader::new(MultiGzDecoder::new(bytes)))
        } else {
            Box::new(bytes)
        };
        Ok(Self { place, gzipped, bytes })
    }

    pub fn format(&mut self) -> Result<Format> {
        let name = self.place.0.to_string_lossy().to_lowercase();
        let extension = name.trim_end_matches(".gz").rsplit('.').next();
        match (extension, self.bytes.fill_buf().map_err(|e| self.place.unreadable(e))?) {
            (_, []) => Err(self.place.fault("the file is empty")),
            (Some("csv" | "tsv"), _) => Ok(Format::Table),
            (Some("npz"), _) => Ok(Format::Npz),
            (_, [0, 0, ..]) => Ok(Format::Idx),
            _ => Ok(Format::Libsvm),
        }
    }

    /// The content as UTF-8, going by its byte-order mark if it has one.
    pub fn text(self) -> impl BufRead + use<> {
        BufReader::new(
            DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(self.bytes),
        )
    }

    /// Reads `count` items of `size` bytes, a block at a time, so that a false count in a header
    /// costs no memory.
    pub fn items(
        place: Place<'_>,
        mut bytes: impl Read,
        (count, size): (usize, usize),
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let at_once = (1_usize << 16).div_ceil(size);
        let mut block = crate::error::zeros(at_once * size)?;
        for done in (0..count).step_by(at_once) {
            let block = &mut block[..at_once.min(count - done) * size];
            bytes.read_exact(block).map_err(|cause| place.unreadable(cause))?;
            take(block)?;
        }
        // Reading on to the end also makes a decompressor verify its checksum.
        match bytes.read(&mut [0]).map_err(|cause| place.unreadable(cause))? {
            0 => Ok(()),
            _ => Err(place.fault("there is more data than the header declares")),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Place<'a>(pub &'a Path);

impl Place<'_> {
    pub fn fault(self, reason: impl ToString) -> Error {
        Error::file(self.0, reason)
    }

    pub fn fault_at(self, line: u64, reason: impl ToString) -> Error {
        Error::File { path: self.0.into(), line: Some(line), reason: reason.to_string() }
    }

    /// Says which file is past a limit.
    pub fn past(self, limit: Error) -> Error {
        Error::Limit(format!("{}: {limit}", self.0.display()))
    }

    pub fn unreadable(self, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.fault("the file is cut short"),
            _ => Error::io(self.0, cause),
        }
    }

    pub fn warn(self, message: impl std::fmt::Display) {
        log::warn!("{}: {message}", self.0.display());
    }
}

/// The start of a user's text, quoted, for a message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
