//! The quick way through a table: a row on one line, whose features are all ordinary numbers.
//!
//! Numbers are parsed where they stand, and their ends tell where the cells end. Any other row is left
//! to the CSV parser.

use std::ops::Range;

use super::cells::Numerals;
use super::dialect::Dialect;
use super::records::tidy;
use crate::files::read::decimal;

pub(super) struct Plain {
    delimiter: u8,
    margin: usize,
    /// For each of the file's columns, its place among the features.
    features: Vec<Option<u32>>,
    /// For each of the others, where it stands in the latest line.
    others: Vec<Range<usize>>,
    /// The latest line, with points for decimal commas.
    respelled: Vec<u8>,
}

impl Plain {
    pub fn new(dialect: &Dialect, columns: &[usize]) -> Self {
        let Dialect { delimiter, margin, width, .. } = *dialect;
        let mut features = vec![None; margin + width];
        columns.iter().zip(0..).for_each(|(column, slot)| features[margin + column] = Some(slot));
        let others = vec![0..0; features.len()];
        Self { delimiter, margin, features, others, respelled: Vec::new() }
    }

    /// If the line is plain, fills in `values` and returns the way to its other cells.
    pub fn split<'a>(
        &'a mut self,
        line: &'a [u8],
        numerals: &Numerals,
        values: &mut [f32],
    ) -> Option<impl Fn(usize) -> &'a str + use<'a>> {
        let end = line.iter().rposition(|byte| !b"\r\n".contains(byte))?;
        let (line, delimiter) = (&line[..=end], self.delimiter);
        let text = str::from_utf8(line).ok()?;
        let is_wary = !numerals.knows_points() && memchr::memchr(b'.', line).is_some();
        let numbers = if numerals.knows_commas() && delimiter != b',' {
            self.respelled.clear();
            self.respelled.extend(line.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
            &self.respelled
        } else {
            line
        };
        let mut start = 0;
        for (slot, other) in self.features.iter().zip(&mut self.others) {
            let rest = numbers.get(start..)?;
            let len = match *slot {
                Some(slot) => {
                    let (value, len) = number(rest, delimiter)?;
                    if !value.is_finite() || is_wary && line[start..][..len].contains(&b'.') {
                        return None;
                    }
                    values[slot as usize] = value;
                    len
                }
                None => {
                    *other = start..start + other_len(rest, delimiter)?;
                    other.len()
                }
            };
            start += len + 1;
        }
        let (margin, others) = (self.margin, &self.others);
        (line.iter().skip(start).all(|&byte| byte == delimiter))
            .then_some(move |column: usize| tidy(&text[others[margin + column].clone()]))
    }
}

/// The value and the length of the first cell.
#[inline]
fn number(text: &[u8], delimiter: u8) -> Option<(f32, usize)> {
    match decimal::leading(text) {
        Some((value, len)) if text.get(len).is_none_or(|&next| next == delimiter) => {
            Some((value, len))
        }
        _ => padded_number(text, delimiter),
    }
}

#[cold]
fn padded_number(text: &[u8], delimiter: u8) -> Option<(f32, usize)> {
    let len = other_len(text, delimiter)?;
    let bare = match text[..len].trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        cell => cell,
    };
    Some((fast_float2::parse(bare).ok()?, len))
}

/// The length of the first cell, unless it has quotes that do more than enclose it.
fn other_len(text: &[u8], delimiter: u8) -> Option<usize> {
    let len = text.iter().position(|&byte| byte == delimiter).unwrap_or(text.len());
    let inner = match &text[..len] {
        [b'"', inner @ .., b'"'] => inner,
        cell => cell,
    };
    (!inner.contains(&b'"')).then_some(len)
}
