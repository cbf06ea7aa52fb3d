//! How a training file was laid out, so that later files are read the same way.
//!
//! The serialised form is part of the model file's format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Column, ColumnType, Encoding, Role, fold_case};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Schema {
    /// The roles of the columns, if the file was a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<TableSchema>,
    /// The index of the first feature, if the file was in LIBSVM format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_index: Option<u32>,
}

impl Schema {
    /// Whether this, as read from a model file, is valid for a model with this many features.
    pub fn is_consistent(&self, features: usize) -> bool {
        self.first_index.is_none_or(|first| first <= 1)
            && self.columns.as_ref().is_none_or(|columns| columns.is_consistent(features))
    }

    /// Describes each column. It is empty unless the file was a table.
    pub fn describe(&self) -> Vec<Column> {
        self.columns.as_ref().map_or(Vec::new(), TableSchema::describe)
    }

    /// The name of each feature after encoding. If the file was no table, a feature is named by its index, which
    /// counts from 1 unless a LIBSVM file's did not.
    pub fn encoded_feature_names(&self, features: usize) -> Vec<String> {
        let Some(table) = &self.columns else {
            let first = self.first_index.unwrap_or(1) as usize;
            return (first..first + features).map(|index| format!("feature {index}")).collect();
        };
        table.encoded().flat_map(|(at, encoding)| encoding.feature_names(&table.name(at))).collect()
    }

    /// Each table column that features come from, with its encoding and the indices of those features.
    pub fn feature_ranges(&self) -> impl Iterator<Item = (usize, &Encoding, Range<usize>)> {
        self.columns.iter().flat_map(TableSchema::encoded).scan(0, |end, (column, encoding)| {
            *end += encoding.width();
            Some((column, encoding, *end - encoding.width()..*end))
        })
    }

    /// The features that hold imputed values. The next feature after each marks those rows.
    pub fn imputed_features(&self) -> impl Iterator<Item = usize> {
        let imputed = self.feature_ranges().filter(|(_, e, _)| e.fill.is_some() && e.missing > 0);
        imputed.map(|(_, _, features)| features.start)
    }

    /// The headers of the columns that features come from. It is empty if the file had no header.
    pub fn feature_headers(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().flat_map(|table| {
            table.features.iter().filter_map(|&column| table.names.as_ref()?.get(column))
        })
    }

    /// The headers of the target columns. It is empty if the file had no header.
    pub fn label_headers(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().flat_map(|table| {
            table.labels.iter().filter_map(|&column| table.names.as_ref()?.get(column))
        })
    }

    /// The first point on which two parts of one data set must agree and do not, described for `self` and then for
    /// `other`. Columns are compared by name only if both parts have a header, since only the first part of a split
    /// table does.
    pub fn first_conflict(&self, other: &Self) -> Option<(String, String)> {
        if let (Some(here), Some(there)) = (self.first_index, other.first_index) {
            let describe = |first| format!("indices from {first}");
            return (here != there).then(|| (describe(here), describe(there)));
        }
        let (here, there) = self.columns.as_ref().zip(other.columns.as_ref())?;
        let by_name = here.names.is_some() && there.names.is_some();
        let mut pairs = here.describe_sources(by_name).zip(there.describe_sources(by_name));
        pairs.find(|(here, there)| fold_case(here) != fold_case(there))
    }
}

/// The role of each of a table's columns. Columns are counted from 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableSchema {
    pub count: usize,
    /// The names of all columns, if the table has a header.
    pub names: Option<Vec<String>>,
    /// The columns that features come from.
    pub features: Vec<usize>,
    pub labels: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<usize>,
    /// Whether the table had semicolons between its cells, and decimal commas.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decimal_commas: bool,
    /// The encoding of each of `features`. If this is empty, each is [plain](Encoding::PLAIN).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub encodings: Vec<Encoding>,
}

impl TableSchema {
    /// Each column that features come from, with its encoding.
    pub fn encoded(&self) -> impl Iterator<Item = (usize, &Encoding)> {
        let encodings = self.encodings.iter().chain(std::iter::repeat(Encoding::PLAIN));
        self.features.iter().copied().zip(encodings)
    }

    fn name(&self, column: usize) -> String {
        let numbered = || format!("column {}", column + 1);
        self.names.as_ref().map_or_else(numbered, |names| names[column].clone())
    }

    fn describe(&self) -> Vec<Column> {
        let left_out =
            |at| Column { name: self.name(at), role: Role::LeftOut, categories: 0, missing: 0 };
        let mut all = Vec::from_iter((0..self.count).map(left_out));
        self.labels.iter().for_each(|&at| all[at].role = Role::Target);
        self.weight.iter().for_each(|&at| all[at].role = Role::Weight);
        for (at, encoding) in self.encoded() {
            all[at].missing = encoding.missing;
            (all[at].role, all[at].categories) = match &encoding.kind {
                ColumnType::Number => (Role::Number, 0),
                ColumnType::Time => (Role::Time, 0),
                ColumnType::Boolean => (Role::Boolean, 0),
                ColumnType::Categories(names) => (Role::Categories, names.len()),
            };
        }
        all
    }

    /// Describes the column that each label and feature comes from, for error messages.
    fn describe_sources(&self, by_name: bool) -> impl Iterator<Item = String> {
        let labels = self.labels.iter().map(|&column| ("the label".into(), column));
        let features =
            (1..).zip(&self.features).map(|(at, &column)| (format!("feature {at}"), column));
        labels.chain(features).map(move |(what, column): (String, _)| match &self.names {
            Some(names) if by_name => format!("{what} in {:?}", names[column]),
            _ => format!("{what} in column {}", column + 1),
        })
    }

    fn is_consistent(&self, features: usize) -> bool {
        self.encoded().map(|(_, encoding)| encoding.width()).sum::<usize>() == features
            && [0, self.features.len()].contains(&self.encodings.len())
            && self.names.as_ref().is_none_or(|names| names.len() == self.count)
            && self.labels.iter().collect::<std::collections::HashSet<_>>().len()
                == self.labels.len()
            && self
                .features
                .iter()
                .chain(&self.labels)
                .chain(&self.weight)
                .all(|&column| column < self.count)
    }
}
