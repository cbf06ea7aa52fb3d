//! A table's separator, title and header, found from its first rows.

use std::io::BufRead;

use csv::StringRecord;

use super::cells::is_text;
use super::header::{is_header, omits_row_names};
use super::records::{Records, extent, tidy};
use crate::Result;
use crate::files::read::place::{Place, quoted};
use crate::files::read::text::Lines;

/// A sample has the most lines, or stops at so many bytes once it has the fewest.
const SAMPLE_LINES: std::ops::Range<u64> = 8..200;
const SAMPLE_BYTES: usize = 1 << 20;
const ROW_NAMES: &str = "the first column has no name, so it is taken for row names and left out";

/// A file's first lines. Empty ones do not count.
pub(super) fn sample(lines: &mut Lines<'_, impl BufRead>) -> Result<Vec<u8>> {
    let (mut sample, mut count) = (Vec::new(), 0);
    while let Some((number, line)) = lines.next()? {
        sample.extend_from_slice(line);
        count += u64::from(!line.iter().all(|byte| b" \t\r\n,;".contains(byte)));
        if count == SAMPLE_LINES.end || number >= SAMPLE_LINES.start && sample.len() > SAMPLE_BYTES
        {
            break;
        }
    }
    Ok(sample)
}

pub(super) struct Dialect {
    pub delimiter: u8,
    /// The rows of title and header.
    pub leading_rows: usize,
    /// Empty columns at the left, and a column of row names with no header, are no part of the table.
    pub margin: usize,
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

    /// The lines of the last cell of `row` after its first, if the second is a whole row: a quote that
    /// is never closed swallows the rest of the file.
    pub fn swallowed_lines(&self, row: &StringRecord) -> Option<u64> {
        let cell = row.iter().next_back()?;
        let cells = cell.lines().nth(1)?.split(char::from(self.delimiter)).count();
        (cells == self.margin + self.width).then(|| cell.lines().count() as u64 - 1)
    }

    pub fn cell<'a>(&self, row: &'a StringRecord, column: usize) -> &'a str {
        tidy(&row[self.margin + column])
    }

    /// What `--drop` takes for these columns.
    pub fn list(&self, columns: impl Iterator<Item = usize>) -> String {
        let is_word = |name: &&String| {
            name.len() <= 40
                && name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
        };
        let name =
            |column: usize| match self.names.as_ref().map(|names| &names[column]).filter(is_word) {
                Some(name) => name.clone(),
                None => (self.margin + column + 1).to_string(),
            };
        Vec::from_iter(columns.map(name)).join(",")
    }

    /// The column that a user knows by this number, counted from 1 in the file.
    pub fn numbered(&self, number: usize) -> Option<usize> {
        number.checked_sub(self.margin + 1).filter(|&column| column < self.width)
    }

    pub fn describe(&self, column: usize) -> String {
        let number = self.margin + column + 1;
        match &self.names {
            Some(names) => format!("column {number} ({})", quoted(&names[column])),
            None => format!("column {number}"),
        }
    }
}

/// The separator, and the sample's rows. Where a file has both, commas mark decimals.
fn split(place: Place<'_>, sample: &[u8]) -> Result<(u8, Vec<StringRecord>)> {
    let mut rows = Vec::new();
    for delimiter in *b"\t;|," {
        let (mut records, mut record) =
            (Records::new(place, delimiter, sample), StringRecord::new());
        rows.clear();
        while records.next_into(&mut record)?.is_some() {
            rows.push(record.clone());
        }
        let later = &rows[rows.len() / 2..];
        if 2 * later.iter().filter(|row| extent(row) > 1).count() > later.len() {
            return Ok((delimiter, rows));
        }
    }
    Ok((b',', rows))
}
