//! Finding features by the name or the number of their column.

use std::ops::Range;

use super::{Dataset, Role, fold_case};
use crate::{Error, Result};

impl Dataset {
    /// The features, counted from 0, that a `column` became. A table's column is given by its header or by its number from
    /// 1, and one of its features by a name such as `sex=Male`. Otherwise a feature is given by its index in the file.
    pub fn features_of(&self, column: &str) -> Result<Range<usize>> {
        let wanted = column.trim();
        let refuse = |reason: &str| Error::setting("column", format!("{wanted:?} {reason}"));
        let (columns, features) = (self.columns(), self.feature_names());
        let find = |names: Vec<&String>| {
            let matching = |same: &dyn Fn(&str) -> bool| {
                Vec::from_iter((0..names.len()).filter(|&at| same(names[at])))
            };
            let mut found = matching(&|name| name == wanted);
            if found.is_empty() {
                found = matching(&|name| fold_case(name) == fold_case(wanted));
            }
            match found[..] {
                [] | [_] => Ok(found.pop()),
                _ => Err(refuse("names several columns: give its number")),
            }
        };
        let number = wanted.parse::<usize>().ok();
        let numbered =
            number.and_then(|number| number.checked_sub(1)).filter(|&at| at < columns.len());
        let named = find(columns.iter().map(|column| &column.name).collect())?;
        if named.zip(numbered).is_some_and(|(named, numbered)| named != numbered) {
            return Err(refuse("is the name of one column and the number of another: rename it"));
        }
        if let Some(at) = named.or(numbered) {
            let range = self.schema.feature_ranges().find(|&(column, ..)| column == at);
            return range.map(|(.., range)| range).ok_or_else(|| match columns[at].role {
                Role::Target => refuse("is the target, and no feature: name another with --label"),
                _ => refuse("is no feature"),
            });
        }
        let indexed = number.and_then(|number| {
            features.iter().position(|name| *name == format!("feature {number}"))
        });
        let feature = find(features.iter().collect())?.or(indexed);
        feature.map(|at| at..at + 1).ok_or_else(|| {
            let names = if columns.is_empty() {
                features
            } else {
                columns.into_iter().map(|column| column.name).collect()
            };
            refuse(&format!("is not among {:?}", &names[..names.len().min(20)]))
        })
    }
}
