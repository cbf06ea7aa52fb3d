//! The rows above a table.

use csv::StringRecord;

use super::cells::is_text;
use super::records::{extent, tidy};
use crate::Result;
use crate::files::read::place::{Place, quoted};

fn filled(row: &StringRecord) -> impl Iterator<Item = (usize, &str)> {
    row.iter().map(tidy).enumerate().filter(|(_, cell)| !cell.is_empty())
}

/// How many of the first rows start with words and fall short of the `usual` extent.
pub(super) fn count(rows: &[StringRecord], usual: usize) -> usize {
    let is_label = |column: usize, word: &str| {
        let whole = rows.iter().filter(|row| extent(row) == usual && filled(row).count() > 1);
        whole.filter(|row| row.get(column).map(tidy) == Some(word)).count() > 1
    };
    let is_title = |row: &&StringRecord| {
        (row.len() < usual
            || filled(row).count() == 1 && usual > 1 + usize::from(extent(row) == usual))
            && filled(row).next().is_some_and(|(at, word)| is_text(word) && !is_label(at, word))
    };
    rows.iter().take_while(is_title).count()
}

/// With no header below it, a `title` may itself be a header, or a row, that is too short.
pub(super) fn check_alone(
    place: Place<'_>,
    (line, title): (u64, &StringRecord),
    usual: usize,
) -> Result<()> {
    let mut words = filled(title).map(|(_, word)| word);
    match words.next() {
        Some(word) if word.starts_with('#') => Ok(()),
        Some(word) if words.next().is_none() => {
            place.warn(format!("line {line}, {}, is taken for a title and left out", quoted(word)));
            Ok(())
        }
        _ => Err(place.fault_at(
            line,
            format!(
                "the row has {} cells, and those below have {usual}: put a # before a title, and quotes \
                 around a number with a comma",
                title.len()
            ),
        )),
    }
}
