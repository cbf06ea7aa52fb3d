//! Groups and graphs: lists of feature indices, one a line.

use std::collections::BTreeSet;
use std::path::Path;

use super::place::quoted;
use super::source::Source;
use super::text::{Lines, MAX_CELLS, too_wide};
use crate::{Edge, Error, Result};

/// Reads groups of features for [`Structure::groups`](crate::Structure::groups). A line holds one
/// group: indices from 1 to `features`, separated by spaces, commas or semicolons. `#` starts a
/// comment. Blank lines, headings and a column of row names are skipped. The result counts from 0.
pub fn read_groups(path: impl AsRef<Path>, features: usize) -> Result<Vec<Vec<usize>>> {
    let groups: Vec<Vec<_>> = read_lines(path.as_ref(), "groups", |cells| {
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
    read_lines(path.as_ref(), "edges", |cells| {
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

fn read_lines<T>(
    path: &Path,
    what: &str,
    parse: impl Fn(&[&str]) -> Result<T, String>,
) -> Result<Vec<T>> {
    let source = Source::open(path)?;
    let (place, mut gauge) = (source.place, source.gauge.clone());
    let (mut lines, mut items, mut held) = (Lines::new(place, source.text()), Vec::new(), 0);
    let (mut has_heading, mut has_row_names) = (false, false);
    while let Some((line, bytes)) = lines.next()? {
        let content =
            String::from_utf8_lossy(bytes.split(|&byte| byte == b'#').next().unwrap_or_default());
        let given: Vec<_> = cells(&content).take(MAX_CELLS + 1).collect();
        if given.len() > MAX_CELLS {
            return Err(place.past_at(line, too_wide()));
        }
        let mut cells: Vec<_> = given.iter().map(|cell| cell.trim_matches('"')).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        let Some(first) = cells.iter().find(|cell| !cell.is_empty()) else { continue };
        if items.is_empty()
            && first.starts_with(char::is_alphabetic)
            && cells.iter().all(|cell| cell.parse::<f64>().is_err())
        {
            // R and pandas leave the row names' heading empty, or else R quotes them alone.
            (has_heading, has_row_names) = (true, cells[0].is_empty());
            continue;
        }
        let is_named = has_heading
            && matches!(given[..], [a, b, ..] if a.starts_with('"') && !b.starts_with('"'));
        let cells = &cells[usize::from(has_row_names || is_named)..];
        items.push(parse(cells).map_err(|why| place.fault_at(line, why))?);
        held += size_of::<T>() + 8 * cells.len();
        gauge.check_memory(held).map_err(|limit| place.past(limit))?;
    }
    match items.is_empty() {
        true => Err(place
            .fault(format!("the file has no {what}: each is a line of feature indices, from 1"))),
        false => Ok(items),
    }
}

/// Spaces alone leave no cell empty.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    let parts = line.split([',', ';', '\t']);
    parts.flat_map(|part| part.split_whitespace().chain(part.trim().is_empty().then_some("")))
}

/// NumPy saves whole numbers as 1.0e+00.
fn index(cell: &str, features: usize) -> Result<usize, String> {
    match cell.parse::<f64>() {
        Ok(0.0) => Err("indices count from 1, and this line has a 0: add 1 to them all".into()),
        Ok(index) if index.fract() == 0.0 && (1.0..=features as f64).contains(&index) => {
            Ok(index as usize - 1)
        }
        _ => Err(format!("{} is not a feature index from 1 to {features}", quoted(cell))),
    }
}
