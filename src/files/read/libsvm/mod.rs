//! LIBSVM text: a label, then `index:value` pairs.

mod line;
mod store;

use line::{Line, LineError};
use store::RowStore;

use super::context::{FileContext, quoted};
use super::rows::{Gap, ParsedRows, Reference, TargetBuilder, TargetKind};
use super::source::Source;
use super::text::{Lines, ends_in_line_break};
use crate::data::{OffsetDetector, Offsets, Schema, check_width};
use crate::{Loss, Ranks, Result};

/// Reads LIBSVM text. `first_index` is the first feature's index, if the user gave it. If each of several
/// `ranks` reads its own file, they agree on the first index and the width.
pub(super) fn read(
    source: Source<'_>,
    first_index: Option<u32>,
    ranks: &Ranks,
    target_kind: TargetKind,
    loss: Option<Loss>,
    reference: Option<Reference<'_>>,
) -> Result<ParsedRows> {
    let Source { file, partition, .. } = source;
    let mut estimator = source.estimator.clone();
    let mut lines = Lines::new(file, source.text());
    let mut targets = TargetBuilder::new(target_kind);
    let mut store = RowStore::default();
    let mut pairs = Vec::new();
    let mut index_range = IndexRange { stated: first_index, zero_line: None, highest: None };
    let mut title_check = TitleCheck::default();
    let mut detector = offset_detector(first_index, reference);
    let mut gaps = Vec::new();
    let mut rows = 0;
    let mut blank_lines = 0;
    let mut has_labels = false;
    let mut unterminated_line = None;
    while let Some((number, bytes)) = lines.next()? {
        let Line { label, comment } =
            line::parse(bytes, &mut pairs).map_err(|error| match error {
                LineError::Malformed(reason) => file.error_at(number, reason),
                LineError::Limit(limit) => file.limit_error_at(number, limit),
            })?;
        match label {
            None if pairs.is_empty() => {
                index_range.read_comment(comment);
                blank_lines += usize::from(rows > 0 && bytes.trim_ascii().is_empty());
                continue;
            }
            None if target_kind == TargetKind::FeaturesOnly => {}
            None => return Err(file.error_at(number, "the row has no label")),
            Some(label) => {
                targets
                    .push(label)
                    .and_then(|()| targets.check_last(loss))
                    .map_err(|reason| file.error_at(number, reason))?;
                title_check.observe(label, !pairs.is_empty(), number);
                has_labels = true;
            }
        }
        index_range.observe(&pairs, number);
        // With no labels, a blank line may have been meant for a row.
        let len = std::mem::take(&mut blank_lines);
        if len > 0 && !has_labels {
            gaps.push(Gap { kept_before: rows, len });
        }
        if let Some(local_row) = partition.local_row(rows) {
            detector.observe_sparse_row(local_row, &pairs);
            store.push(&pairs).map_err(|limit| file.limit_error(limit))?;
        }
        rows += 1;
        estimator
            .check_memory(store.bytes() + detector.bytes())
            .map_err(|limit| file.limit_error(limit))?;
        unterminated_line = (!ends_in_line_break(bytes)).then_some(number);
    }
    title_check.finish(file)?;
    let (first, width) = index_range.finish(file, ranks, reference)?;
    if let Some(line) = unterminated_line {
        file.warn(format!("line {line} has no line break: check that the file is not cut short"));
    }
    let features = store.finish(first, width).map_err(|limit| file.limit_error(limit))?;
    let schema = Schema { first_index: Some(first), ..Schema::default() };
    let features = features.with_exact_columns(detector, first as usize);
    Ok(ParsedRows { schema, gaps, ..ParsedRows::new(rows, features, targets) })
}

/// A detector that keeps the columns that have an offset in the `reference`, by their indices in the file.
fn offset_detector(first_index: Option<u32>, reference: Option<Reference<'_>>) -> OffsetDetector {
    let expected_first = first_index
        .or(reference.and_then(|reference| reference.schema.first_index))
        .unwrap_or(1) as usize;
    let required = Offsets::from_iter(
        Reference::offsets(reference)
            .iter()
            .map(|(feature, offset)| (feature + expected_first, offset)),
    );
    OffsetDetector::new(required.iter().map(|(index, _)| index), &required)
}

/// The range of the feature indices seen in a file.
struct IndexRange {
    /// The first index, if the user or a comment gave it.
    stated: Option<u32>,
    /// The first line with an index 0.
    zero_line: Option<u64>,
    highest: Option<u32>,
}

impl IndexRange {
    /// Takes the first index from the comment that scikit-learn may write.
    fn read_comment(&mut self, comment: &[u8]) {
        self.stated = self.stated.or(match comment.trim_ascii() {
            b"Column indices are zero-based" => Some(0),
            b"Column indices are one-based" => Some(1),
            _ => None,
        });
    }

    fn observe(&mut self, pairs: &[(u32, f64)], line: u64) {
        self.zero_line = self.zero_line.or(matches!(pairs, [(0, _), ..]).then_some(line));
        self.highest = self.highest.max(pairs.last().map(|pair| pair.0));
    }

    /// Returns the first feature's index, and the number of features to keep.
    fn finish(
        self,
        file: FileContext<'_>,
        ranks: &Ranks,
        reference: Option<Reference<'_>>,
    ) -> Result<(u32, usize)> {
        let known = self.stated.or(reference.and_then(|reference| reference.schema.first_index));
        let first = known.unwrap_or(ranks.all_true(self.zero_line.is_none())?.into());
        if let Some(line) = self.zero_line.filter(|_| first == 1) {
            let reason = match self.stated {
                Some(_) => "indices are said to count from 1",
                None => {
                    "the training file counted from 1: if both count from 0, train with \
                     --first-index 0"
                }
            };
            return Err(file.error_at(line, format!("there is an index 0, but {reason}")));
        }
        let found = self.highest.map_or(0, |highest| (highest + 1 - first) as usize);
        let found = ranks.max_scalar(found as f64)? as usize;
        let width = reference.map_or(found, |reference| reference.features);
        if found > width {
            let shifted = found == width + 1 && first == 0 && self.zero_line.is_none();
            let hint = if shifted { "; if it counts from 1, give --first-index 1" } else { "" };
            file.warn(format!(
                "it has {found} features; those past the training data's {width} are ignored{hint}"
            ));
        } else if found < width && known.is_none() && first == 1 {
            file.warn("its indices are taken to count from 1: if not, give --first-index 0");
        }
        check_width(width).map_err(|limit| file.limit_error(limit))?;
        Ok((first, width))
    }
}

/// Detects a title or footer: text that parses as a label, in a file where no non-numeric label has
/// features.
#[derive(Default)]
struct TitleCheck {
    /// The line and the quoted text of the first non-numeric label.
    first_text: Option<(u64, String)>,
    /// Whether some non-numeric label has features.
    are_labels: bool,
}

impl TitleCheck {
    fn observe(&mut self, label: &str, has_features: bool, line: u64) {
        if !self.are_labels && label.parse::<f64>().is_err() {
            self.are_labels = has_features;
            self.first_text.get_or_insert_with(|| (line, quoted(label)));
        }
    }

    fn finish(self, file: FileContext<'_>) -> Result<()> {
        let Some((line, text)) = self.first_text.filter(|_| !self.are_labels) else {
            return Ok(());
        };
        Err(file.error_at(line, format!("{text} is no row of LIBSVM text: put # before a title")))
    }
}
