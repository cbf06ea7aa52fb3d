//! Groups and graphs: lists of feature indices, one a line.

use std::io::Read;
use std::path::Path;

use super::source::{Source, quoted};
use crate::{Edge, Result};

/// Reads groups of features for [`Structure::groups`](crate::Structure::groups). A line holds one
/// group: indices from 1 to `features`, separated by spaces, commas or semicolons. `#` starts a
/// comment. Blank lines are skipped, as are lines above the first that has a number. The result counts
/// from 0.
pub fn read_groups(path: impl AsRef<Path>, features: usize) -> Result<Vec<Vec<usize>>> {
    read_lines(path.as_ref(), "groups", |words| {
        words.iter().map(|word| index(word, features)).collect()
    })
}

/// Reads edges for [`Structure::graph`](crate::Structure::graph). A line holds one: two indices from 1
/// to `features` and, if it is not 1, a weight. All else is as for [`read_groups`].
pub fn read_graph(path: impl AsRef<Path>, features: usize) -> Result<Vec<Edge>> {
    read_lines(path.as_ref(), "edges", |words| {
        let weight = match words {
            [_, _] => 1.0,
            [_, _, weight] => (weight.parse().ok().filter(|&weight| (weight as f32).is_finite()))
                .ok_or_else(|| {
                format!("the weight {} is not a finite number", quoted(weight))
            })?,
            _ => {
                return Err(format!(
                    "an edge is two feature indices and perhaps a weight, with a point for its \
                     decimals, and this line has {} values",
                    words.len()
                ));
            }
        };
        Ok((index(words[0], features)?, index(words[1], features)?, weight).into())
    })
}

fn read_lines<T>(
    path: &Path,
    what: &str,
    parse: impl Fn(&[&str]) -> Result<T, String>,
) -> Result<Vec<T>> {
    let source = Source::open(path)?;
    let (place, mut text, mut items) = (source.place, String::new(), Vec::new());
    source.text().read_to_string(&mut text).map_err(|cause| place.unreadable(cause))?;
    let is_separator = |c: char| c.is_whitespace() || ",;\"".contains(c);
    for (line, content) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let words = content.split('#').next().unwrap_or_default().split(is_separator);
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let is_heading = items.is_empty() && words.iter().all(|word| word.parse::<f64>().is_err());
        if !words.is_empty() && !is_heading {
            items.push(parse(&words).map_err(|why| place.fault_at(line, why))?);
        }
    }
    match items.is_empty() {
        true => Err(place
            .fault(format!("the file has no {what}: each is a line of feature indices, from 1"))),
        false => Ok(items),
    }
}

/// NumPy saves whole numbers as 1.0e+00.
fn index(word: &str, features: usize) -> Result<usize, String> {
    match word.parse::<f64>() {
        Ok(index) if index.fract() == 0.0 && (1.0..=features as f64).contains(&index) => {
            Ok(index as usize - 1)
        }
        _ => Err(format!("{} is not a feature index from 1 to {features}", quoted(word))),
    }
}
