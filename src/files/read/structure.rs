//! Groups, graphs and penalty factors: short lists of numbers, one a line.

use std::collections::BTreeSet;
use std::path::Path;

use super::context::quoted;
use super::source::Source;
use super::text::{Lines, MAX_CELLS, too_wide_message};
use crate::{Edge, Error, Result};

/// Reads groups of features for [`Structure::groups`](crate::Structure::groups). A line holds one
/// group: indices from 1 to `features`, separated by spaces, commas or semicolons. `#` starts a
/// comment. Blank lines, headings and a column of row names are skipped. The result counts from 0.
pub fn read_groups(path: impl AsRef<Path>, features: usize) -> Result<Vec<Vec<usize>>> {
    let groups: Vec<Vec<_>> =
        read_lines(path.as_ref(), "groups: each is a line of feature indices, from 1", |cells| {
            cells.iter().filter(|cell| !cell.is_empty()).map(|cell| index(cell, features)).collect()
        })?;
    let is_column = groups.len() == features && groups.iter().all(|group| group.len() == 1);
    match is_column && BTreeSet::from_iter(&groups).len() < features {
        true => Err(Error::file(
            path.as_ref(),
            "this seems to give each feature's group: give a line for each group, of its features",
        )),
        false => Ok(groups),
    }
}

/// Reads edges for [`Structure::graph`](crate::Structure::graph). A line holds one: two indices from 1
/// to `features` and, if it is not 1, a weight. All else is as for [`read_groups`].
pub fn read_graph(path: impl AsRef<Path>, features: usize) -> Result<Vec<Edge>> {
    read_lines(path.as_ref(), "edges: each is a line of feature indices, from 1", |cells| {
        let weight = match cells {
            // NetworkX ends each line with the edge's attributes.
            [_, _] | [_, _, "{}"] => 1.0,
            [_, _, weight] => (weight.parse().ok().filter(|&weight| (weight as f32).is_finite()))
                .ok_or_else(|| format!("the weight {} is not a finite number", quoted(weight)))?,
            _ => return Err("an edge is two feature indices and perhaps a weight, with a point for its decimals".into()),
        };
        Ok((index(cells[0], features)?, index(cells[1], features)?, weight).into())
    })
}

/// Reads a number for each of the `features`, for [`Problem::penalty_factors`](crate::Problem::penalty_factors): one on each
/// line, or all on one. All else is as for [`read_groups`].
pub fn read_penalty_factors(path: impl AsRef<Path>, features: usize) -> Result<Vec<f64>> {
    let factor = |cell: &&str| {
        let factor = cell.parse().ok().filter(|factor| (0.0..=f32::MAX.into()).contains(factor));
        factor
            .ok_or_else(|| format!("the factor {} is not a finite number from 0 up", quoted(cell)))
    };
    let lines: Vec<Vec<f64>> = read_lines(path.as_ref(), "factors", |cells| match cells.len() {
        count if count == 1 || count == features => cells.iter().map(factor).collect(),
        count => Err(format!(
            "it has {count} cells: give one factor on each line, with a point for its decimals"
        )),
    })?;
    match lines.concat() {
        factors if factors.len() == features => Ok(factors),
        factors => Err(Error::file(
            path.as_ref(),
            format!("it has {} factors, for {features} features", factors.len()),
        )),
    }
}

/// Parses each line's cells into one item. `what` describes the items, for a file that has none.
fn read_lines<T>(
    path: &Path,
    what: &str,
    parse: impl Fn(&[&str]) -> Result<T, String>,
) -> Result<Vec<T>> {
    let source = Source::open(path)?;
    let file = source.file;
    let mut estimator = source.estimator.clone();
    let mut lines = Lines::new(file, source.text());
    let mut items = Vec::new();
    let mut held_bytes = 0;
    let mut has_heading = false;
    let mut has_row_names = false;
    while let Some((line, bytes)) = lines.next()? {
        let content =
            String::from_utf8_lossy(bytes.split(|&byte| byte == b'#').next().unwrap_or_default());
        let raw_cells: Vec<_> = split_cells(&content).take(MAX_CELLS + 1).collect();
        if raw_cells.len() > MAX_CELLS {
            return Err(file.limit_error_at(line, too_wide_message()));
        }
        let mut cells: Vec<_> = raw_cells.iter().map(|cell| cell.trim_matches('"')).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        let Some(first) = cells.iter().find(|cell| !cell.is_empty()) else { continue };
        if items.is_empty()
            && first.starts_with(char::is_alphabetic)
            && cells.iter().all(|cell| cell.parse::<f64>().is_err())
        {
            // R and pandas leave the row names' heading empty, or else R quotes them alone.
            has_heading = true;
            has_row_names = cells[0].is_empty();
            continue;
        }
        let has_quoted_name = has_heading
            && matches!(raw_cells[..], [a, b, ..] if a.starts_with('"') && !b.starts_with('"'));
        let cells = &cells[usize::from(has_row_names || has_quoted_name)..];
        items.push(parse(cells).map_err(|reason| file.error_at(line, reason))?);
        held_bytes += size_of::<T>() + 8 * cells.len();
        estimator.check_memory(held_bytes).map_err(|limit| file.limit_error(limit))?;
    }
    match items.is_empty() {
        true => Err(file.error(format!("the file has no {what}"))),
        false => Ok(items),
    }
}

/// Splits a line into cells. Runs of spaces make no empty cells, but other separators do.
fn split_cells(line: &str) -> impl Iterator<Item = &str> {
    let parts = line.split([',', ';', '\t']);
    parts.flat_map(|part| part.split_whitespace().chain(part.trim().is_empty().then_some("")))
}

/// Converts a 1-based index to a 0-based one. It is parsed as a float, since NumPy saves whole
/// numbers as `1.0e+00`.
fn index(cell: &str, features: usize) -> Result<usize, String> {
    match cell.parse::<f64>() {
        Ok(0.0) => Err("indices count from 1, and this line has a 0: add 1 to them all".into()),
        Ok(index) if index.fract() == 0.0 && (1.0..=features as f64).contains(&index) => {
            Ok(index as usize - 1)
        }
        _ => Err(format!("{} is not a feature index from 1 to {features}", quoted(cell))),
    }
}
