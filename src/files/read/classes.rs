//! Whether a training file's labels are fit to be classes.

use std::collections::HashMap;

use super::context::{FileContext, quoted};
use super::quantity::{self, LabelKind, MAX_PLAUSIBLE_CLASSES};
use crate::data::fold_case;
use crate::{Dataset, Result};

/// A class of one row is suspect if the classes average at least this many rows.
const MIN_MEAN_CLASS_SIZE: usize = 10;
/// The search for misspellings compares at most this many one-row classes with this many others.
const MAX_COMPARED_CLASSES: usize = 256;
const ADVICE: &str = "give --loss square to predict values, or --loss softmax if they are classes";

/// Fails if labels that came from no file may be a quantity, and warns as a reader would. Messages call them `name`.
pub fn check_assumed_classes(name: &str, data: &Dataset) -> Result<()> {
    let file = FileContext(std::path::Path::new(name));
    check(file, data, true).map(|warnings| warnings.iter().for_each(|warning| file.warn(warning)))
}

/// Fails if the labels cannot be classes, and otherwise returns the warnings for the user.
pub(super) fn check(
    file: FileContext<'_>,
    data: &Dataset,
    refuse_quantities: bool,
) -> Result<Vec<String>> {
    let Some(labels) = data.class_labels() else { return Ok(Vec::new()) };
    let class_sizes = &data.class_totals(false)?;
    let names = labels.names();
    let total = class_sizes.iter().sum::<f64>() as usize;
    let count = names.len();
    let first = quoted(&names[0]);
    if count == 1 {
        return Err(file.error(format!(
            "every row has the label {first}: two classes are needed; --label names another column"
        )));
    }
    let mut warnings = Vec::new();
    let described =
        format!("the labels are {count} different ones in {total} rows, such as {first}");
    let kind = if refuse_quantities {
        quantity::label_kind(data, labels, class_sizes)?
    } else {
        LabelKind::Classes
    };
    match kind {
        LabelKind::Quantity => {
            return Err(file.error(format!(
                "{described}, and may be a quantity: {ADVICE}; if they are the wrong column, --label"
            )));
        }
        LabelKind::ProbablyClasses => {
            warnings.push(format!("{described}, and are taken for classes: {ADVICE}"))
        }
        LabelKind::Classes => {}
    }
    let numbers: Option<Vec<_>> = labels.numbers().collect();
    if count > MAX_PLAUSIBLE_CLASSES
        && numbers.iter().flatten().any(|label| label.fract() != 0.0)
        && !labels.are_text
    {
        return Err(file.error(format!(
            "the labels are {count} different numbers with fractions, not classes: to predict \
             values, use --loss square"
        )));
    }
    if count > MAX_PLAUSIBLE_CLASSES.max(total / 2) {
        warnings.push(format!(
            "{described}: if they are values, use --loss square; if they are the wrong column, --label"
        ));
    } else if numbers.is_none() {
        warnings.extend(letter_case_warning(names));
        warnings.extend(
            misspelling_warning(names, class_sizes)
                .or_else(|| singleton_warning(names, class_sizes, total)),
        );
    }
    Ok(warnings)
}

fn letter_case_warning(names: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    let duplicate = |name| Some([seen.insert(fold_case(name), name)?, name].map(quoted));
    let [one, other] = names.iter().map(String::as_str).find_map(duplicate)?;
    Some(format!("the labels {one} and {other} differ only in letter case, and are two classes"))
}

/// A warning that names the one-row classes that nearly equal a more common class.
fn misspelling_warning(names: &[String], class_sizes: &[f64]) -> Option<String> {
    let select = |is_singleton: bool| {
        let classes = names
            .iter()
            .zip(class_sizes)
            .filter(move |(_, class_sizes)| (**class_sizes == 1.0) == is_singleton);
        classes.map(|(name, _)| name).filter(|name| name.len() <= 64).take(MAX_COMPARED_CLASSES)
    };
    let pair = |singleton: &String| {
        let common = select(false).find(|common| is_misspelling(singleton, common))?;
        Some(format!("{} beside {}", quoted(singleton), quoted(common)))
    };
    let pairs = Vec::from_iter(select(true).filter_map(pair).take(5));
    (!pairs.is_empty())
        .then(|| format!("one row alone has the label {}: is it misspelt?", pairs.join(", and ")))
}

/// Whether `label` is a likely typo of `common`. A difference in a digit, or in one of very few
/// letters, is taken to be deliberate.
fn is_misspelling(label: &str, common: &str) -> bool {
    let only = |text: &str, is_kept: fn(char) -> bool| {
        String::from_iter(fold_case(text).chars().filter(|&c| is_kept(c)))
    };
    let letters = |text| only(text, char::is_alphabetic);
    let digits = |text| only(text, char::is_numeric);
    let max_edits = (letters(common).chars().count() / 4).min(2);
    fold_case(label) != fold_case(common)
        && digits(label) == digits(common)
        && strsim::osa_distance(&letters(label), &letters(common)) <= max_edits
}

/// A warning that names the first one-row class, if the other classes are much larger.
fn singleton_warning(names: &[String], class_sizes: &[f64], total: usize) -> Option<String> {
    let singleton = class_sizes.iter().position(|&count| count == 1.0)?;
    (total >= MIN_MEAN_CLASS_SIZE * names.len()).then(|| {
        format!("one row alone has the label {}: is it misspelt?", quoted(&names[singleton]))
    })
}
