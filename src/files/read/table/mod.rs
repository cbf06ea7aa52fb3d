//! Tables, as people and spreadsheets save them.
//!
//! The first rows give the layout, and a guess at what each column holds. Every row is then parsed once, into a number
//! for each cell. At the end each column gets its encoding, and the cells become features.

mod body;
mod cells;
mod columns;
mod encode;
mod forms;
mod header;
mod layout;
mod numbers;
mod omitted;
mod parser;
mod profile;
mod records;
mod scan;
mod separator;
mod target;
mod title;

use std::io::Read;

use body::Body;
use columns::ColumnRoles;
use layout::Layout;
use records::Syntax;
pub(super) use separator::Separators;

use super::ColumnPreview;
use super::rows::{ParsedRows, Reference, TargetKind};
use super::source::Source;
use super::text::Lines;
use crate::data::Offsets;
use crate::{Loss, Ranks, Result};

/// What a table is read for.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub options: &'a Options,
    pub target_kind: TargetKind,
    /// The training data that a test set, or rows to predict from, must match.
    pub reference: Option<Reference<'a>>,
    /// The model that a training set is to train further.
    pub warm_start: Option<Reference<'a>>,
    /// The ranks that each read a separate file of the table, and must agree on its encoding.
    pub ranks: &'a Ranks,
}

impl Request<'_> {
    fn offsets(&self) -> &Offsets {
        Reference::offsets(self.reference.or(self.warm_start))
    }
}

pub(super) fn read(
    source: Source<'_>,
    separators: Separators,
    request: Request<'_>,
) -> Result<ParsedRows> {
    let Source { file, partition, .. } = source;
    let estimator = source.estimator.clone();
    let mut lines = Lines::new(file, source.text());
    let sample = layout::sample(&mut lines)?;
    let trained = request.reference.and_then(|reference| reference.schema.columns.as_ref());
    let layout = Layout::find(file, &sample, separators, request.options, trained)?;
    let roles = ColumnRoles::assign(&layout, request).map_err(|reason| file.error(reason))?;
    let mut body = Body::new(file, estimator, partition, &layout, &roles, request);
    let syntax = Syntax { delimiter: layout.delimiter, mark: body.decimal_mark() };
    let mut rows_seen = 0;
    let ends_in_line_break =
        scan::scan(file, syntax, sample.chain(lines.rest), |empty_rows, row| {
            if row.spans_lines() && layout.has_runaway_quote(&row.to_record()) {
                return Err(
                    file.error_at(row.line, "a quote opens here and takes in the rows below")
                );
            }
            rows_seen += 1;
            if rows_seen <= layout.leading_rows {
                return Ok(());
            }
            layout.check_width(row).map_err(|reason| file.error_at(row.line, reason))?;
            body.push(row, empty_rows)
        })?;
    if !ends_in_line_break {
        body.check_last_label()?;
    }
    body.finish()
}

pub(super) fn preview(
    source: Source<'_>,
    separators: Separators,
    options: &Options,
) -> Result<Vec<ColumnPreview>> {
    let file = source.file;
    let sample = layout::sample(&mut Lines::new(file, source.text()))?;
    let layout = Layout::find(file, &sample, separators, options, None)?;
    let preview = |column| ColumnPreview {
        number: layout.margin + column + 1,
        name: layout.names.is_some().then(|| layout.name(column)),
        cells: layout.column_sample(column).map(|(_, cell)| cell.into()).collect(),
        numeric: layout.holds_numbers(column),
    };
    Ok((0..layout.width).map(preview).collect())
}

/// The user's settings for a table. Columns are named by header, or by a number from 1.
#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub labels: Vec<String>,
    pub weight: Option<String>,
    pub dropped: Vec<String>,
    pub categorical: Vec<String>,
    /// The columns whose text is copied beside the predictions.
    pub copied: Vec<String>,
    pub skip_missing: bool,
    pub boolean_targets: bool,
    /// The loss whose range the target values must lie in.
    pub loss: Option<Loss>,
    /// Whether a row that can get no prediction is left out in its place, and not refused.
    pub align_rows: bool,
    /// Whether the first row is a header, where the user has said.
    pub header: Option<bool>,
}

impl Options {
    /// Every column name that the options mention.
    fn named(&self) -> impl Iterator<Item = &String> {
        self.given_roles().chain(&self.categorical).chain(&self.copied)
    }

    fn given_roles(&self) -> impl Iterator<Item = &String> {
        self.labels.iter().chain(&self.weight).chain(&self.dropped)
    }

    pub fn names_columns(&self) -> bool {
        self.named().next().is_some()
    }
}
