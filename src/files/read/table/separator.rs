//! Which character separates a table's cells.

use csv::StringRecord;

use super::cells::is_number;
use super::records::{Records, extent, tidy};
use crate::Result;
use crate::files::read::place::Place;

/// A file's first rows, split at one separator.
pub(super) struct Split {
    pub delimiter: u8,
    pub rows: Vec<StringRecord>,
    /// The line that each row starts on.
    pub lines: Vec<u64>,
}

impl Split {
    /// Of the separators that split most rows, the one that leaves most numbers. Commas come last, as
    /// they also mark decimals.
    pub fn find(place: Place<'_>, sample: &[u8]) -> Result<Self> {
        let mut best = Self::at(b'\t', place, sample)?;
        if best.merit() > 0 {
            return Ok(best);
        }
        for delimiter in *b";|," {
            let split = Self::at(delimiter, place, sample)?;
            if best.merit() == 0 || split.merit() > best.merit() {
                best = split;
            }
        }
        Ok(best)
    }

    fn at(delimiter: u8, place: Place<'_>, sample: &[u8]) -> Result<Self> {
        let (mut records, mut row) = (Records::new(place, delimiter, sample), StringRecord::new());
        let mut split = Self { delimiter, rows: Vec::new(), lines: Vec::new() };
        while let Some(line) = records.next_into(&mut row)? {
            split.rows.push(row.clone());
            split.lines.push(line);
        }
        Ok(split)
    }

    /// Zero unless most rows are split. One number a row shows nothing: `1,50 €;a` has it too.
    fn merit(&self) -> usize {
        let later = &self.rows[self.rows.len() / 2..];
        if 2 * later.iter().filter(|row| extent(row) > 1).count() <= later.len() {
            return 0;
        }
        let is_figure = |cell: &&str| {
            is_number(cell)
                || cell.ends_with(|c: char| c.is_ascii_digit())
                    && cell.bytes().all(|byte| byte.is_ascii_digit() || b".,-".contains(&byte))
        };
        later.iter().flatten().map(tidy).filter(is_figure).count().max(later.len())
    }
}
