//! Telling a header from a row of data.

use std::collections::HashSet;

use csv::StringRecord;

use super::cells::{is_number, is_text};
use super::records::{extent, tidy};
use crate::files::read::place::Place;

/// A first row that holds one of the `expected` names is a header.
pub(super) fn is_header(
    place: Place<'_>,
    first: &StringRecord,
    body: &[StringRecord],
    expected: &[&String],
) -> bool {
    let cells: Vec<_> = first.iter().take(extent(first)).map(tidy).collect();
    let is_expected =
        |cell: &&str| is_text(cell) && expected.iter().any(|name| name.eq_ignore_ascii_case(cell));
    if cells.iter().any(is_expected) || body.is_empty() && !cells.iter().any(|cell| is_number(cell))
    {
        return true;
    }
    let holds_numbers = |column: usize| {
        let below = || body.iter().filter_map(|row| row.get(column)).map(tidy);
        below().filter(|cell| is_number(cell)).count()
            > below().filter(|cell| is_text(cell)).count()
    };
    let numeric: Vec<_> = (0..cells.len()).filter(|&column| holds_numbers(column)).collect();
    let worded = numeric.iter().filter(|&&column| is_text(cells[column])).count();
    if worded > 0 && 2 * worded >= numeric.len() {
        return true;
    }
    let numbered = is_numbered(&cells, body, worded > 0);
    if numbered {
        place.warn(
            "the first row counts upwards, so it is taken for a header; --no-header keeps it",
        );
    }
    numbered
}

/// Years, wavelengths or 0, 1, 2, … as names: numbers in equal steps, where no row below has them.
fn is_numbered(cells: &[&str], body: &[StringRecord], worded: bool) -> bool {
    let occurs_below =
        |column: usize| body.iter().any(|row| row.get(column).map(tidy) == Some(cells[column]));
    let repeats = |column: usize| {
        let kinds: HashSet<_> = body.iter().filter_map(|row| row.get(column)).map(tidy).collect();
        4 * kinds.len() <= body.len()
    };
    let names_a_label = (0..cells.len())
        .any(|column| is_text(cells[column]) && repeats(column) && !occurs_below(column));
    let least = if names_a_label { 2 } else { 3 };
    let step_of = |row: &[&str]| {
        let numbers: Vec<i32> = row.iter().filter_map(|cell| cell.parse().ok()).collect();
        let mut steps = numbers.windows(2).map(|pair| pair[1].checked_sub(pair[0]));
        let first = steps.next().flatten()?;
        let enough = numbers.len() >= least.max(row.len().saturating_sub(2));
        (enough && first > 0 && steps.all(|step| step == Some(first))).then_some(first)
    };
    let starts_a_count = ["0", ""].contains(&cells[0]) || cells[0] == "1" && cells.len() >= 5;
    step_of(cells).is_some_and(|step| {
        (worded || names_a_label || starts_a_count && step == 1)
            && !body
                .iter()
                .any(|row| step_of(&row.iter().map(tidy).collect::<Vec<_>>()) == Some(step))
    })
}

/// Whether `row` names all columns of `body` but a first one of row names, as R writes tables.
pub(super) fn omits_row_names(row: &StringRecord, body: &[StringRecord]) -> bool {
    let names: HashSet<_> = body.iter().map(|row| tidy(&row[0])).collect();
    row.len() > 1
        && row.iter().map(tidy).all(is_text)
        && names.len() == body.len()
        && body.iter().all(|below| below.len() == row.len() + 1)
}
