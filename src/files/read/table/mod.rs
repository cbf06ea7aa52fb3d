//! Tables, as people and spreadsheets save them.

mod cells;
mod columns;
mod dialect;
mod header;

use cells::{Numerals, is_missing};
pub(super) use columns::Options;
use columns::Roles;
use csv::StringRecord;
use dialect::Dialect;

use super::rows::{Collector, Like, Rows, Wanted, checked_size, matrix, number, reserve};
use super::source::{Place, Source};
use crate::Result;
use crate::data::Schema;

pub(super) fn read(
    source: Source<'_>,
    options: &Options,
    wanted: Wanted,
    like: Option<Like<'_>>,
) -> Result<Rows> {
    let (place, mut text) = (source.place, source.text());
    let sample = dialect::sample(&mut text).map_err(|cause| place.unreadable(cause))?;
    let known = like.and_then(|like| like.schema.columns.as_ref()?.names.as_deref());
    let expected: Vec<_> = known.into_iter().flatten().chain(options.named()).collect();
    let dialect = Dialect::find(place, &sample, options.header, &expected)?;
    let roles = Roles::assign(&dialect, options, wanted, like).map_err(|why| place.fault(why))?;
    let mut table = Table {
        place,
        numerals: Numerals::new(dialect.delimiter),
        skip_missing: options.skip_missing,
        values: Vec::new(),
        targets: Collector::new(wanted),
        weights: Vec::new(),
        rows: 0,
        skipped: Vec::new(),
    };
    let mut records = dialect::records(dialect.delimiter, &sample, text);
    let mut record = StringRecord::new();
    let (mut index, mut open_quote) = (0, None);
    while let Some(line) = records.next_into(place, &mut record)? {
        open_quote = dialect.swallowed_lines(&record).map(|lines| {
            place.fault_at(
                (line + 1).saturating_sub(lines),
                "a quote opens here and is never closed",
            )
        });
        if index >= dialect.leading_rows {
            (dialect.check_width(&record).map_err(|why| place.fault_at(line, why)))
                .and_then(|()| table.push(&dialect, &roles, &record, line))
                .map_err(|fault| open_quote.take().unwrap_or(fault))?;
        }
        index += 1;
    }
    open_quote.map_or(Ok(()), Err)?;
    table.numerals.finish(place)?;
    if !table.skipped.is_empty() {
        let (count, lines) = (table.skipped.len(), &table.skipped[..table.skipped.len().min(20)]);
        let more = if count > lines.len() { " and later" } else { "" };
        place.warn(format!("{count} rows that miss a value are left out: lines {lines:?}{more}"));
    }
    Ok(Rows {
        features: matrix(table.rows, table.values).into(),
        targets: table.targets,
        weights: roles.weight.map(|_| table.weights),
        schema: Schema { columns: Some(roles.columns), ..Schema::default() },
    })
}

/// The rows read so far.
struct Table<'a> {
    place: Place<'a>,
    numerals: Numerals,
    skip_missing: bool,
    values: Vec<f32>,
    targets: Collector,
    weights: Vec<f32>,
    rows: usize,
    /// The lines left out.
    skipped: Vec<u64>,
}

impl Table<'_> {
    fn push(
        &mut self,
        dialect: &Dialect,
        roles: &Roles,
        record: &StringRecord,
        line: u64,
    ) -> Result<()> {
        let place = self.place;
        let fault = |column: usize, why: &str| {
            place.fault_at(line, format!("{}: {why}", dialect.describe(column)))
        };
        let cell = |column: usize| dialect.cell(record, column);
        let (features, labels) = (&roles.columns.features, &roles.columns.labels);
        let classes = matches!(self.targets, Collector::Classes(_));
        let mut numeric =
            features.iter().chain(&roles.weight).chain(labels.iter().filter(|_| !classes));
        let missing_label = || labels.iter().find(|&&column| is_missing(cell(column), true));
        if let Some(&column) =
            numeric.find(|&&column| is_missing(cell(column), false)).or_else(missing_label)
        {
            if !self.skip_missing {
                return Err(fault(
                    column,
                    "the value is missing; --skip-missing leaves such rows out",
                ));
            }
            self.skipped.push(line);
            return Ok(());
        }
        self.rows += 1;
        checked_size(place, self.rows, features.len())?;
        reserve(&mut self.values, features.len())?;
        for &column in features {
            let value = number(&self.numerals.plain(cell(column), line));
            let hint = |why| {
                fault(
                    column,
                    &format!("{why}; --drop leaves a column out, and --label names the label"),
                )
            };
            self.values.push(value.map_err(hint)?);
        }
        for &column in labels {
            let label = self.numerals.plain(cell(column), line);
            self.targets.push(&label).map_err(|why| fault(column, &why))?;
        }
        if let Some(column) = roles.weight {
            match number(&self.numerals.plain(cell(column), line)) {
                Ok(weight) if weight >= 0.0 => self.weights.push(weight),
                Ok(weight) => {
                    return Err(fault(column, &format!("the weight {weight} is negative")));
                }
                Err(why) => return Err(fault(column, &why)),
            }
        }
        Ok(())
    }
}
