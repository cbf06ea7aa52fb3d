//! Lists of feature indices, one a line.

use std::io::Read;
use std::path::Path;

use super::source::{Source, quoted};
use crate::Result;

/// Reads groups of features for [`Problem::groups`](crate::Problem::groups). A line holds one group:
/// indices from 1 to `features`, separated by spaces, commas or semicolons. `#` starts a comment.
/// The result counts from 0.
pub fn read_groups(path: impl AsRef<Path>, features: usize) -> Result<Vec<Vec<usize>>> {
    let source = Source::open(path.as_ref())?;
    let (place, mut text, mut groups) = (source.place, String::new(), Vec::new());
    source.text().read_to_string(&mut text).map_err(|cause| place.unreadable(cause))?;
    for (line, content) in (1..).zip(text.lines()) {
        let words = content.split('#').next().unwrap_or_default().split([' ', '\t', ',', ';']);
        let index = |word: &str| match word.parse() {
            Ok(index) if (1..=features).contains(&index) => Ok(index - 1),
            _ => Err(place.fault_at(
                line,
                format!("{} is not a feature index from 1 to {features}", quoted(word)),
            )),
        };
        let group: Vec<_> =
            words.filter(|word| !word.is_empty()).map(index).collect::<Result<_>>()?;
        groups.extend((!group.is_empty()).then_some(group));
    }
    if groups.is_empty() { Err(place.fault("the file has no groups")) } else { Ok(groups) }
}
