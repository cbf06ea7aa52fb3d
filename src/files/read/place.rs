//! Errors and warnings that name a file.

use std::io;
use std::path::Path;

use crate::Error;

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
    pub fn past(self, limit: impl std::fmt::Display) -> Error {
        Error::Limit(format!("{}: {limit}", self.0.display()))
    }

    pub fn past_at(self, line: u64, limit: impl std::fmt::Display) -> Error {
        Error::Limit(self.fault_at(line, limit).to_string())
    }

    pub fn cut_short(self) -> Error {
        self.fault("the file is cut short")
    }

    /// A limit that was met inside a stream arrives here too.
    pub fn unreadable(self, cause: io::Error) -> Error {
        match cause.downcast::<Error>() {
            Ok(limit) => self.past(limit),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => self.cut_short(),
            Err(cause) => Error::io(self.0, cause),
        }
    }

    pub fn warn(self, message: impl std::fmt::Display) {
        log::warn!("{}: {message}", self.0.display());
    }
}

/// The start of a user's text, quoted, for a message.
pub(super) fn quoted(text: impl AsRef<[u8]>) -> String {
    let bytes = text.as_ref();
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
