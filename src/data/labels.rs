//! Class labels.

use std::collections::HashMap;
use std::sync::Arc;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// The labels of the classes, in sorted order. If all are numbers they sort by value.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Labels {
    names: Vec<String>,
    /// Whether the labels were given as text, so that two spellings of a number are two classes.
    #[serde(skip)]
    pub are_text: bool,
    /// The labels before Unicode normalisation, kept if that changed any. First-revision checkpoints need them.
    #[serde(skip)]
    pub(super) raw: Option<Arc<RawLabels>>,
}

/// The distinct spellings of labels, and each row's index into them.
#[derive(Debug)]
pub(super) struct RawLabels {
    pub spellings: Vec<String>,
    pub row_spellings: Vec<u32>,
}

/// The cells that mean a missing value in a table, in any letter case, even in a column of labels.
pub(crate) const MISSING_MARKERS: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "?"];

/// The text in Unicode's normal form NFC, in which accents are composed.
pub(crate) fn to_nfc(text: &str) -> String {
    text.nfc().collect()
}

/// A name in lower case and NFC, for comparisons that ignore case and the encoding of accents.
pub(crate) fn fold_case(name: &str) -> String {
    to_nfc(&name.to_lowercase())
}

fn parse_number(label: &str) -> Option<f64> {
    // Whole numbers past 2⁵³ are identifiers, and rounding would merge them.
    label.parse().ok().filter(|value: &f64| value.abs() < 9e15).map(|value| value + 0.0)
}

impl Labels {
    /// Classes of these distinct names, in this order.
    pub fn named(names: Vec<String>) -> Self {
        Self { names, are_text: true, raw: None }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Each label's value, where it is a number.
    pub fn numbers(&self) -> impl Iterator<Item = Option<f64>> {
        self.names.iter().map(|label| parse_number(label))
    }

    /// Maps each of `other`'s classes to the class here that has the same spelling, or else the same numeric value.
    pub fn match_classes(&self, other: &Self) -> Vec<Option<usize>> {
        let by_spelling: HashMap<_, _> = self.names.iter().zip(0..).collect();
        let by_nfc: HashMap<_, _> = self.names.iter().map(|name| to_nfc(name)).zip(0..).collect();
        let mut by_value = HashMap::new();
        let values: Option<Vec<_>> = self.numbers().collect();
        for (class, value) in values.into_iter().flatten().enumerate() {
            by_value
                .entry(value.to_bits())
                .and_modify(|ambiguous| *ambiguous = None)
                .or_insert(Some(class));
        }
        let find = |label: &String| {
            let spelled = by_spelling.get(label).or_else(|| by_nfc.get(&to_nfc(label)));
            // Programs differ in how they capitalise booleans.
            let is_boolean = ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(label));
            let boolean = || self.names.iter().position(|name| name.eq_ignore_ascii_case(label));
            spelled
                .copied()
                .or_else(|| is_boolean.then(boolean)?)
                .or_else(|| *by_value.get(&parse_number(label)?.to_bits())?)
        };
        other.names.iter().map(find).collect()
    }

    /// The labels that are `kept`, and each old class's index among them.
    pub fn retain(&self, kept: &[bool]) -> (Self, Vec<u32>) {
        let mut names = Vec::new();
        let mut new_ids = vec![0; kept.len()];
        for class in (0..kept.len()).filter(|&class| kept[class]) {
            new_ids[class] = names.len() as u32;
            names.push(self.names[class].clone());
        }
        (Self { names, ..self.clone() }, new_ids)
    }
}

/// Collects a label for each row, and encodes the labels as class indices.
#[derive(Default)]
pub(crate) struct LabelEncoder {
    /// Each distinct spelling, with an id that counts them in order of first appearance.
    spelling_ids: HashMap<String, u32, foldhash::fast::RandomState>,
    /// The id of each row's spelling.
    row_spellings: Vec<u32>,
    are_text: bool,
}

impl LabelEncoder {
    /// Adds a label that was given as text. From then on, only spelling tells classes apart.
    pub fn push_text(&mut self, label: &str) {
        self.are_text = true;
        self.push(label);
    }

    pub fn push(&mut self, label: &str) {
        let next = self.spelling_ids.len() as u32;
        let spelling = match self.spelling_ids.get(label) {
            Some(&known) => known,
            None => *self.spelling_ids.entry(label.into()).or_insert(next),
        };
        self.row_spellings.push(spelling);
    }

    /// The number of distinct spellings so far.
    #[cfg(feature = "files")]
    pub fn spelling_count(&self) -> usize {
        self.spelling_ids.len()
    }

    /// Detects a file that was cut off inside its last label. If that label is no number, occurs only once and is a
    /// prefix of another label, returns it and then the longer one.
    #[cfg(feature = "files")]
    pub fn truncated_last_label(&self) -> Option<[&str; 2]> {
        let (last, _) =
            self.row_spellings.split_last().filter(|(last, rest)| !rest.contains(last))?;
        let (prefix, _) = self.spelling_ids.iter().find(|(_, id)| *id == last)?;
        let longer =
            self.spelling_ids.keys().filter(|text| *text != prefix && text.starts_with(prefix));
        longer
            .min()
            .filter(|_| parse_number(prefix).is_none())
            .map(|whole| [prefix.as_str(), whole])
    }

    /// The labels and every row's class. A number is named as it was first spelled, and other text in NFC if any row
    /// spells it so.
    pub fn finish(self) -> (Labels, Vec<u32>) {
        self.finish_with(to_nfc)
    }

    /// Finishes with labels merged into one class where `normalize` gives them the same form.
    pub(super) fn finish_with(mut self, normalize: fn(&str) -> String) -> (Labels, Vec<u32>) {
        let raw = self.spelling_ids.keys().any(|text| !is_nfc(text)).then(|| self.raw_labels());
        let mut class_of_spelling = vec![0; self.spelling_ids.len()];
        let mut names = Vec::new();
        for (class_id, class) in (0..).zip(self.sorted_classes(normalize)) {
            class.spelling_ids.iter().for_each(|&id| class_of_spelling[id as usize] = class_id);
            names.push(class.name);
        }
        self.row_spellings.iter_mut().for_each(|row| *row = class_of_spelling[*row as usize]);
        (Labels { names, are_text: self.are_text, raw }, self.row_spellings)
    }

    fn raw_labels(&self) -> Arc<RawLabels> {
        let mut spellings = vec![String::new(); self.spelling_ids.len()];
        self.spelling_ids.iter().for_each(|(text, &id)| spellings[id as usize] = text.clone());
        Arc::new(RawLabels { spellings, row_spellings: self.row_spellings.clone() })
    }

    /// Groups the spellings into classes, sorted by value if all are numbers, or else as text.
    fn sorted_classes(&self, normalize: fn(&str) -> String) -> Vec<Class> {
        struct Spelling<'a> {
            text: &'a str,
            id: u32,
            is_normalized: bool,
        }
        let are_numbers = self.spelling_ids.keys().all(|label| parse_number(label).is_some());
        let value = |label: &str| parse_number(label).filter(|_| are_numbers);
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (text, &id) in &self.spelling_ids {
            let by_value = value(text).filter(|_| !self.are_text);
            let key = by_value.map_or_else(|| normalize(text), |value| value.to_string());
            let is_normalized = by_value.is_some() || key == *text;
            groups.entry(key).or_default().push(Spelling { text, id, is_normalized });
        }
        let class = |group: Vec<Spelling<'_>>| {
            let preferred =
                group.iter().min_by_key(|spelling| (!spelling.is_normalized, spelling.id));
            Class {
                name: preferred.expect("a spelling").text.to_owned(),
                spelling_ids: group.iter().map(|spelling| spelling.id).collect(),
            }
        };
        let mut classes = Vec::from_iter(groups.into_values().map(class));
        classes.sort_by(|a, b| {
            (value(&a.name), &a.name).partial_cmp(&(value(&b.name), &b.name)).expect("no NaN")
        });
        classes
    }
}

/// A class's name, and the spellings that are merged into it.
struct Class {
    name: String,
    spelling_ids: Vec<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(labels: &[&str]) -> (Labels, Vec<u32>) {
        let mut labeler = LabelEncoder::default();
        labels.iter().for_each(|label| labeler.push(label));
        labeler.finish()
    }

    #[test]
    fn numbers_sort_and_merge_by_value() {
        let (labels, rows) = collect(&["10", "+1", "-1", "1.0", "2", "-0", "0"]);
        assert_eq!(labels.names(), ["-1", "-0", "+1", "2", "10"]);
        assert_eq!(rows, [4, 2, 0, 2, 3, 1, 1]);
        assert_eq!(labels.match_classes(&collect(&["1", "7", "x"]).0), [Some(2), None, None]);
    }

    #[test]
    fn numbers_given_as_text_sort_by_value_and_stay_apart() {
        let mut labeler = LabelEncoder::default();
        ["10", "1", "1.10", "01", "1.1"].into_iter().for_each(|label| labeler.push_text(label));
        let labels = labeler.finish().0;
        assert_eq!(labels.names(), ["01", "1", "1.1", "1.10", "10"]);
        assert_eq!(
            labels.match_classes(&collect(&["001", "1.10", "10.0"]).0),
            [None, Some(3), Some(4)]
        );
    }

    #[test]
    fn an_accent_is_the_same_however_it_is_encoded() {
        let (labels, rows) = collect(&["e\u{301}", "z", "\u{e9}"]);
        assert_eq!(labels.names(), ["z", "\u{e9}"]);
        assert_eq!(rows, [1, 0, 1]);
        assert_eq!(labels.match_classes(&collect(&["e\u{301}"]).0), [Some(1)]);
    }

    #[test]
    fn a_boolean_matches_in_any_case() {
        assert_eq!(
            collect(&["False", "True"]).0.match_classes(&collect(&["TRUE", "x"]).0),
            [Some(1), None]
        );
    }

    #[test]
    fn text_sorts_as_text() {
        let (labels, rows) = collect(&["b", "10", "a", "9", "b"]);
        assert_eq!(labels.names(), ["10", "9", "a", "b"]);
        assert_eq!(rows, [3, 0, 2, 1, 3]);
    }
}
