//! Whether a training file's labels are fit to be classes.

use std::collections::HashMap;

use super::place::{Place, quoted};
use crate::Result;
use crate::data::Labels;

/// More classes than this, with fractions among them, are taken for measurements.
const FEW_CLASSES: usize = 20;
/// Among classes with so many rows on average, one with a single row stands out.
const USUAL_ROWS: usize = 10;

/// `rows` counts those of each class. Gives any doubt that the user should hear of.
pub(super) fn check(place: Place<'_>, labels: &Labels, rows: &[f64]) -> Result<Option<String>> {
    let (names, numbers) = (labels.names(), labels.numbers());
    let total = rows.iter().sum::<f64>() as usize;
    let fractions = numbers.iter().flatten().any(|label| label.fract() != 0.0);
    let (count, first) = (names.len(), || quoted(&names[0]));
    if count == 1 {
        return Err(
            place.fault(format!("every row has the label {}: two classes are needed", first()))
        );
    }
    if fractions && count > FEW_CLASSES {
        return Err(place.fault(format!(
            "the labels are {count} different numbers with fractions, not classes: to predict \
             values, use --loss square"
        )));
    }
    if fractions || count > FEW_CLASSES.max(total / 2) {
        return Ok(Some(format!(
            "the labels make {count} classes such as {}: if they are values, use --loss square; if \
             they are the wrong column, --label",
            first()
        )));
    }
    Ok(numbers.is_none().then(|| twins(names).or_else(|| stray(names, rows, total))).flatten())
}

fn twins(names: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    let twin = |name| Some([seen.insert(str::to_lowercase(name), name)?, name].map(quoted));
    let [one, other] = names.iter().map(String::as_str).find_map(twin)?;
    Some(format!("the labels {one} and {other} differ only in letter case, and are two classes"))
}

fn stray(names: &[String], rows: &[f64], total: usize) -> Option<String> {
    let lone = rows.iter().position(|&count| count == 1.0)?;
    (total >= USUAL_ROWS * names.len())
        .then(|| format!("one row alone has the label {}: is it misspelt?", quoted(&names[lone])))
}
