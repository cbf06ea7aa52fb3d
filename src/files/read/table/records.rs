//! A table's rows as cells of text.

use std::io::{self, Chain, Read};

use csv::{ByteRecord, StringRecord};

use crate::files::read::place::Place;
use crate::files::read::source::BLOCK;
use crate::files::read::text::{MAX_CELLS, MAX_LINE, is_ended, too_long, too_wide};
use crate::{Error, Result};

/// The rows that hold anything.
pub(super) struct Records<'a, R> {
    place: Place<'a>,
    reader: csv::Reader<Bounded<Chain<&'a [u8], R>>>,
    /// Stands in for the caller's record while that is filled.
    spare: Option<StringRecord>,
}

impl<'a, R: Read> Records<'a, R> {
    /// The rows of `sample` and then of `rest`.
    pub fn new(place: Place<'a>, delimiter: u8, sample: &'a [u8], rest: R) -> Self {
        // With the CR of a CRLF left in the last cell, to be trimmed there, line numbers hold.
        let end = csv::Terminator::Any(if sample.contains(&b'\n') { b'\n' } else { b'\r' });
        let text = Bounded { text: sample.chain(rest), delimiter, row: [0; 2], is_ended: false };
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).terminator(end).has_headers(false).flexible(true);
        Self { place, reader: builder.buffer_capacity(BLOCK).from_reader(text), spare: None }
    }

    /// Reads a row, and returns the line that it ends on.
    pub fn next_into(&mut self, record: &mut StringRecord) -> Result<Option<u64>> {
        let mut bytes =
            std::mem::replace(record, self.spare.take().unwrap_or_default()).into_byte_record();
        loop {
            if !self.read(&mut bytes)? {
                return Ok(None);
            }
            if !bytes.as_slice().trim_ascii().is_empty() {
                break;
            }
        }
        let (start, end) =
            (bytes.position().map_or(1, csv::Position::line), self.reader.position());
        let line = (end.line() - 1).max(start).max(end.record());
        let foreign =
            |_| self.place.fault_at(line, "the text is not UTF-8: save the file as CSV UTF-8");
        let text = StringRecord::from_byte_record(bytes).map_err(foreign)?;
        self.spare = Some(std::mem::replace(record, text));
        Ok(Some(line))
    }

    /// Whether the text so far ends in a line break.
    pub fn is_ended(&self) -> bool {
        self.reader.get_ref().is_ended
    }

    fn read(&mut self, record: &mut ByteRecord) -> Result<bool> {
        let (place, start) = (self.place, self.reader.position());
        let line = start.line().max(start.record() + 1);
        self.reader.get_mut().row = [0; 2];
        let more =
            self.reader.read_byte_record(record).map_err(|cause| match cause.into_kind() {
                csv::ErrorKind::Io(cause) => match self.reader.get_ref().excess() {
                    Some(limit) => place.past_at(line, limit),
                    None => place.unreadable(cause),
                },
                other => Error::file(place.0, format!("{other:?}")),
            })?;
        (record.len() <= MAX_CELLS).then_some(more).ok_or_else(|| place.past_at(line, too_wide()))
    }
}

/// Text that ends where one row has grown past the limits.
struct Bounded<R> {
    text: R,
    delimiter: u8,
    /// The bytes and the delimiters that have been read for this row alone.
    row: [usize; 2],
    is_ended: bool,
}

impl<R> Bounded<R> {
    fn excess(&self) -> Option<String> {
        let [bytes, cells] = self.row;
        let limit = (bytes > MAX_LINE).then(too_long).or((cells > MAX_CELLS).then(too_wide))?;
        Some(limit + ", or a quote on it is never closed")
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.excess().is_some() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let len = self.text.read(to)?;
        let [bytes, cells] = &mut self.row;
        *bytes += len;
        *cells += memchr::memchr_iter(self.delimiter, &to[..len]).count();
        self.is_ended = if len > 0 { is_ended(&to[..len]) } else { self.is_ended };
        Ok(len)
    }
}

/// A cell without padding, and without the quotes that padding hid from the parser.
pub(super) fn tidy(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

/// The cells up to the last that holds anything.
pub(super) fn extent(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| tidy(cell).is_empty()).count()
}
