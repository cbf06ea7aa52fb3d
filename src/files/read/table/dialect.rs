//! A table's separator, title and header, found from its first rows.

use std::io::{self, BufRead, Read};

use csv::{ByteRecord, StringRecord};

use super::cells::is_text;
use super::header::{is_header, omits_row_names};
use crate::Result;
use crate::files::read::source::Place;

const SAMPLE_LINES: usize = 200;
const ROW_NAMES: &str = "the first column has no name, so it is taken for row names and left out";

pub(super) fn sample(text: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut sample = Vec::new();
    for _ in 0..SAMPLE_LINES {
        text.read_until(b'\n', &mut sample)?;
    }
    Ok(sample)
}

/// The rows that hold anything.
pub(super) struct Records<R>(csv::Reader<R>);

/// The rows of `sample` and then of `rest`.
pub(super) fn records(delimiter: u8, sample: &[u8], rest: impl Read) -> Records<impl Read> {
    // With the CR of a CRLF left in the last cell, to be trimmed there, line numbers hold.
    let end = csv::Terminator::Any(if sample.contains(&b'\n') { b'\n' } else { b'\r' });
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).terminator(end).has_headers(false).flexible(true);
    Records(builder.from_reader(sample.chain(rest)))
}

impl<R: Read> Records<R> {
    /// Reads a row, and returns the line that it ends on.
    pub fn next_into(
        &mut self,
        place: Place<'_>,
        record: &mut StringRecord,
    ) -> Result<Option<u64>> {
        let mut bytes: ByteRecord = std::mem::take(record).into_byte_record();
        loop {
            if !self
                .0
                .read_byte_record(&mut bytes)
                .map_err(|cause| place.unreadable(into_io(cause)))?
            {
                return Ok(None);
            }
            if !bytes.as_slice().trim_ascii().is_empty() {
                break;
            }
        }
        let (start, end) = (bytes.position().map_or(1, csv::Position::line), self.0.position());
        let line = (end.line() - 1).max(start).max(end.record());
        let foreign = |_| place.fault_at(line, "the text is not UTF-8: save the file as CSV UTF-8");
        *record = StringRecord::from_byte_record(bytes).map_err(foreign)?;
        Ok(Some(line))
    }
}

fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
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

pub(super) struct Dialect {
    pub delimiter: u8,
    /// The rows of title and header.
    pub leading_rows: usize,
    /// Empty columns at the left, and a column of row names with no header, are no part of the table.
    margin: usize,
    pub width: usize,
    pub names: Option<Vec<String>>,
}

impl Dialect {
    /// Unless `header` says, a first row that holds one of the `expected` names is a header.
    pub fn find(
        place: Place<'_>,
        sample: &[u8],
        header: Option<bool>,
        expected: &[&String],
    ) -> Result<Self> {
        let (delimiter, rows) = split(place, sample)?;
        let mut extents: Vec<_> = rows.iter().map(extent).collect();
        extents.sort_unstable();
        let usual = extents.get(extents.len() / 2).copied().unwrap_or(0);
        let filled = |row: &StringRecord| row.iter().filter(|cell| !tidy(cell).is_empty()).count();
        let is_title = |row: &&StringRecord| {
            let words = row.iter().map(tidy).find(|cell| !cell.is_empty()).is_some_and(is_text);
            words
                && (extent(row) < usual && row.len() < usual
                    || filled(row) == 1 && usual > 1 + usize::from(extent(row) == usual))
        };
        let titles = rows.iter().take_while(is_title).count();
        let Some((first, body)) = rows[titles..].split_first() else {
            return Err(place.fault("the file has no rows of data"));
        };
        let may_have_header = header != Some(false);
        let header = header.unwrap_or_else(|| is_header(place, first, body, expected));
        if let [.., above] = &rows[..titles]
            && may_have_header
            && !header
            && omits_row_names(above, &rows[titles..])
        {
            place.warn(ROW_NAMES);
            let names = Some(above.iter().map(|name| tidy(name).to_owned()).collect());
            return Ok(Self {
                delimiter,
                leading_rows: titles,
                margin: 1,
                width: above.len(),
                names,
            });
        }
        let end = if header { extent(first).max(usual) } else { usual };
        let unused = |&column: &usize| {
            rows[titles..].iter().all(|row| row.get(column).map(tidy) == Some(""))
        };
        let mut margin = (0..end).take_while(unused).count();
        if header && first.get(margin).map(tidy) == Some("") {
            place.warn(ROW_NAMES);
            margin += 1;
        }
        let name = |column| {
            tidy(tidy(first.get(column).unwrap_or_default()).trim_start_matches("# ")).to_owned()
        };
        let names = header.then(|| (margin..end).map(name).collect());
        Ok(Self {
            delimiter,
            leading_rows: titles + usize::from(header),
            margin,
            width: end - margin,
            names,
        })
    }

    pub fn check_width(&self, row: &StringRecord) -> Result<(), String> {
        let end = self.margin + self.width;
        match if row.len() < end { row.len() } else { extent(row).max(end) } {
            cells if cells == end => Ok(()),
            cells => Err(format!("the row has {cells} cells, and the table {end} columns")),
        }
    }

    /// The line breaks in the last cell of `row`, if a whole row follows the first: a quote that is
    /// never closed swallows the rest of the file.
    pub fn swallowed_lines(&self, row: &StringRecord) -> Option<u64> {
        let cell = row.iter().next_back()?;
        let cells = cell.lines().nth(1)?.split(char::from(self.delimiter)).count();
        (cells == self.margin + self.width).then(|| cell.matches('\n').count() as u64)
    }

    pub fn cell<'a>(&self, row: &'a StringRecord, column: usize) -> &'a str {
        tidy(&row[self.margin + column])
    }

    /// The column that a user knows by this number, counted from 1 in the file.
    pub fn numbered(&self, number: usize) -> Option<usize> {
        number.checked_sub(self.margin + 1).filter(|&column| column < self.width)
    }

    pub fn describe(&self, column: usize) -> String {
        let number = self.margin + column + 1;
        match &self.names {
            Some(names) => format!("column {number} ({:?})", names[column]),
            None => format!("column {number}"),
        }
    }
}

/// The separator, and the sample's rows. Where a file has both, commas mark decimals.
fn split(place: Place<'_>, sample: &[u8]) -> Result<(u8, Vec<StringRecord>)> {
    let mut rows = Vec::new();
    for delimiter in *b"\t;|," {
        let (mut records, mut record) =
            (records(delimiter, sample, io::empty()), StringRecord::new());
        rows.clear();
        while records.next_into(place, &mut record)?.is_some() {
            rows.push(record.clone());
        }
        let later = &rows[rows.len() / 2..];
        if 2 * later.iter().filter(|row| extent(row) > 1).count() > later.len() {
            return Ok((delimiter, rows));
        }
    }
    Ok((b',', rows))
}
