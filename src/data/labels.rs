//! Class labels.

use std::collections::HashMap;

/// The labels of the classes, in sorted order. If all are numbers they sort, and are equal, by
/// value.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Labels(Vec<String>);

fn number(label: &str) -> Option<f64> {
    // Whole numbers past 2⁵³ are identifiers, and rounding would merge them.
    label.parse().ok().filter(|value: &f64| value.abs() < 9e15).map(|value| value + 0.0)
}

impl Labels {
    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The labels' values, if all are numbers.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.0.iter().map(|label| number(label)).collect()
    }

    /// For each of `other`'s classes, the class here with the same label.
    pub fn matching(&self, other: &Self) -> Vec<Option<usize>> {
        let by_value = self.numbers().is_some();
        let key = |label: &String| match number(label).filter(|_| by_value) {
            Some(value) => value.to_string(),
            None => label.clone(),
        };
        let classes: HashMap<_, _> = self.0.iter().map(key).zip(0..).collect();
        other.0.iter().map(|label| classes.get(&key(label)).copied()).collect()
    }
}

/// Collects a label for each row.
#[derive(Default)]
pub(crate) struct Labeler {
    spellings: HashMap<String, u32, foldhash::fast::RandomState>,
    rows: Vec<u32>,
}

impl Labeler {
    pub fn push(&mut self, label: &str) {
        let next = self.spellings.len() as u32;
        let spelling = match self.spellings.get(label) {
            Some(&known) => known,
            None => *self.spellings.entry(label.into()).or_insert(next),
        };
        self.rows.push(spelling);
    }

    /// The different spellings so far.
    #[cfg(feature = "files")]
    pub fn spellings(&self) -> usize {
        self.spellings.len()
    }

    /// The last row's label and a longer one, if it is a word that only begins the other.
    #[cfg(feature = "files")]
    pub fn last_as_stub(&self) -> Option<[&str; 2]> {
        let (last, _) = self.rows.split_last().filter(|(last, rest)| !rest.contains(last))?;
        let stub = self.spellings.iter().find(|(_, seen)| *seen == last)?.0;
        let longer = self.spellings.keys().filter(|text| *text != stub && text.starts_with(stub));
        longer.min().filter(|_| number(stub).is_none()).map(|whole| [stub.as_str(), whole])
    }

    /// The labels, each as first spelled, and every row's class.
    pub fn finish(mut self) -> (Labels, Vec<u32>) {
        let by_value = self.spellings.keys().all(|label| number(label).is_some());
        let value = |label: &str| number(label).filter(|_| by_value);
        let mut sorted: Vec<_> =
            self.spellings.into_iter().map(|(text, seen)| (value(&text), seen, text)).collect();
        sorted.sort_by(|a, b| match a.0.zip(b.0) {
            Some((x, y)) => x.total_cmp(&y).then(a.1.cmp(&b.1)),
            None => a.2.cmp(&b.2),
        });
        let (mut names, mut class_of) = (Vec::new(), vec![0; sorted.len()]);
        for same in sorted.chunk_by(|a, b| by_value && a.0 == b.0) {
            same.iter().for_each(|&(_, seen, _)| class_of[seen as usize] = names.len() as u32);
            names.push(same[0].2.clone());
        }
        self.rows.iter_mut().for_each(|row| *row = class_of[*row as usize]);
        (Labels(names), self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(labels: &[&str]) -> (Labels, Vec<u32>) {
        let mut labeler = Labeler::default();
        labels.iter().for_each(|label| labeler.push(label));
        labeler.finish()
    }

    #[test]
    fn numbers_sort_and_merge_by_value() {
        let (labels, rows) = collect(&["10", "+1", "-1", "1.0", "2", "-0", "0"]);
        assert_eq!(labels.names(), ["-1", "-0", "+1", "2", "10"]);
        assert_eq!(rows, [4, 2, 0, 2, 3, 1, 1]);
        assert_eq!(labels.matching(&collect(&["1", "7", "x"]).0), [Some(2), None, None]);
    }

    #[test]
    fn text_sorts_as_text() {
        let (labels, rows) = collect(&["b", "10", "a", "9", "b"]);
        assert_eq!(labels.names(), ["10", "9", "a", "b"]);
        assert_eq!(rows, [3, 0, 2, 1, 3]);
    }
}
