//! Giving a model the names that its training arrays lacked, so that tables can be matched to it.

use std::collections::HashSet;
use std::sync::Arc;

use super::Model;
use crate::data::{Labels, Schema, TableSchema};
use crate::{Error, Result};

impl Model {
    /// Renames the classes, in the order of [`labels`](Self::labels).
    pub fn with_labels(self, labels: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let names = distinct(labels, self.labels().map_or(0, <[String]>::len), "classes")?;
        Ok(Self { labels: self.labels.is_some().then(|| Arc::new(Labels::named(names))), ..self })
    }

    /// Names the features. A table with a header is then matched to them by name, in any order.
    pub fn with_feature_names(self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let count = self.features();
        let columns = TableSchema {
            count,
            names: Some(distinct(names, count, "features")?),
            features: (0..count).collect(),
            labels: Vec::new(),
            weight: None,
            decimal_commas: false,
            encodings: Vec::new(),
        };
        Ok(Self { schema: Arc::new(Schema { columns: Some(columns), first_index: None }), ..self })
    }
}

/// Fails unless there are `count` names, and no two are the same.
fn distinct(
    names: impl IntoIterator<Item: Into<String>>,
    count: usize,
    what: &str,
) -> Result<Vec<String>> {
    let names = Vec::from_iter(names.into_iter().map(Into::into));
    if names.len() != count {
        return Err(Error::Shape(format!(
            "the model has {count} {what}, and {} names are given",
            names.len()
        )));
    }
    let mut seen = HashSet::new();
    match names.iter().find(|&name| !seen.insert(name)) {
        Some(name) => Err(Error::Data(format!("two {what} are named {name:?}"))),
        None => Ok(names),
    }
}
