//! Tables, as people and spreadsheets save them.

mod cells;
mod columns;
mod dialect;
mod header;
mod records;

use cells::{Numerals, is_missing, is_text};
pub(super) use columns::Options;
use columns::Roles;
use csv::StringRecord;
use dialect::Dialect;
use records::Records;

use super::gauge::Gauge;
use super::place::{Place, quoted};
use super::rows::{Collector, Like, Rows, Wanted, checked_size, matrix, number};
use super::source::Source;
use super::text::Lines;
use crate::data::Schema;
use crate::{Error, Result, memory};

/// The most lines or columns that a message lists.
const LISTED: usize = 20;

pub(super) fn read(
    source: Source<'_>,
    options: &Options,
    wanted: Wanted,
    like: Option<Like<'_>>,
) -> Result<Rows> {
    let (place, gauge) = (source.place, source.gauge.clone());
    let mut lines = Lines::new(place, source.text());
    let sample = dialect::sample(&mut lines)?;
    let known = like.and_then(|like| like.schema.columns.as_ref()?.names.as_deref());
    let expected: Vec<_> = known.into_iter().flatten().chain(options.named()).collect();
    let dialect = Dialect::find(place, &sample, options.header, &expected)?;
    let roles = Roles::assign(&dialect, options, wanted, like).map_err(|why| place.fault(why))?;
    let mut table = Table {
        place,
        gauge,
        dialect: &dialect,
        roles: &roles,
        numerals: Numerals::new(dialect.delimiter),
        skip_missing: options.skip_missing,
        values: Vec::new(),
        targets: Collector::new(wanted),
        weights: Vec::new(),
        rows: 0,
        skipped: (0, Vec::new()),
    };
    let mut records = Records::new(place, dialect.delimiter, &sample, lines.rest);
    let mut record = StringRecord::new();
    let (mut index, mut last_line, mut open_quote) = (0, 0, None);
    while let Some(line) = records.next_into(&mut record)? {
        open_quote = dialect.swallowed_lines(&record).map(|lines| {
            place.fault_at(
                (line + 1).saturating_sub(lines),
                "a quote opens here and is never closed",
            )
        });
        if index >= dialect.leading_rows {
            (dialect.check_width(&record).map_err(|why| place.fault_at(line, why)))
                .and_then(|()| table.push(&record, line))
                .map_err(|fault| open_quote.take().unwrap_or(fault))?;
        }
        (index, last_line) = (index + 1, line);
    }
    open_quote.map_or(Ok(()), Err)?;
    if !records.is_ended() {
        table.check_last_label(last_line)?;
    }
    let Table { numerals, values, targets, weights, rows, skipped: (count, lines), .. } = table;
    numerals.finish(place)?;
    if count > 0 {
        let more = if count > lines.len() { " and later" } else { "" };
        place.warn(format!("{count} rows that miss a value are left out: lines {lines:?}{more}"));
    }
    Ok(Rows {
        features: matrix(rows, values).into(),
        targets,
        weights: roles.weight.map(|_| weights),
        schema: Schema { columns: Some(roles.columns), ..Schema::default() },
    })
}

/// The rows read so far.
struct Table<'a> {
    place: Place<'a>,
    gauge: Gauge,
    dialect: &'a Dialect,
    roles: &'a Roles,
    numerals: Numerals,
    skip_missing: bool,
    values: Vec<f32>,
    targets: Collector,
    weights: Vec<f32>,
    rows: usize,
    /// How many rows are left out, and the first ones' lines.
    skipped: (usize, Vec<u64>),
}

impl Table<'_> {
    fn push(&mut self, record: &StringRecord, line: u64) -> Result<()> {
        let Self { place, dialect, roles, .. } = *self;
        let (features, labels) = (&roles.columns.features, &roles.columns.labels);
        let start = self.values.len();
        checked_size(place, self.rows + 1, features.len())?;
        (self.gauge.check_memory(4 * start + 8 * self.rows))
            .and_then(|()| memory::reserve(&mut self.values, features.len()))
            .map_err(|limit| place.past(limit))?;
        let unread = &features[self.push_plain(record)..];
        let cell = |column: usize| dialect.cell(record, column);
        let classes = matches!(self.targets, Collector::Classes(_));
        let missing = (unread.iter().chain(&roles.weight))
            .find(|&&column| is_missing(cell(column), false))
            .or_else(|| labels.iter().find(|&&column| is_missing(cell(column), classes)));
        if let Some(&column) = missing {
            self.values.truncate(start);
            return self.skip(column, line);
        }
        for &column in unread {
            let value = number(&self.numerals.plain(cell(column), line)).map_err(|why| {
                let others = unread.iter().copied().filter(|&other| is_text(cell(other)));
                let hint = match dialect.list(others.take(LISTED)) {
                    list if is_text(cell(column)) => {
                        format!("; --drop {list} leaves text out, and --label names the label")
                    }
                    _ => String::new(),
                };
                self.fault(column, line, why + &hint)
            })?;
            self.values.push(value);
        }
        for &column in labels {
            let label = self.numerals.plain(cell(column), line);
            self.targets.push(&label).map_err(|why| self.fault(column, line, why))?;
        }
        if let Some(column) = roles.weight {
            let weight = number(&self.numerals.plain(cell(column), line)).and_then(|weight| {
                (weight >= 0.0)
                    .then_some(weight)
                    .ok_or_else(|| format!("the weight {weight} is negative"))
            });
            self.weights.push(weight.map_err(|why| self.fault(column, line, why))?);
        }
        self.rows += 1;
        Ok(())
    }

    /// Takes features for as long as they are ordinary numbers, and returns how many.
    fn push_plain(&mut self, record: &StringRecord) -> usize {
        let (start, dialect) = (self.values.len(), self.dialect);
        if self.numerals.can_skip(record.as_byte_record().as_slice()) {
            self.values.extend(self.roles.columns.features.iter().map_while(|&column| {
                let value =
                    fast_float2::parse::<f32, _>(dialect.bytes(record, column).trim_ascii());
                value.ok().filter(|value| value.is_finite())
            }));
        }
        self.values.len() - start
    }

    fn skip(&mut self, column: usize, line: u64) -> Result<()> {
        if !self.skip_missing {
            let why = "the value is missing; --skip-missing leaves such rows out";
            return Err(self.fault(column, line, why));
        }
        let (count, lines) = &mut self.skipped;
        *count += 1;
        lines.extend((*count <= LISTED).then_some(line));
        Ok(())
    }

    /// A file that is cut within its last label has rows of the right length.
    fn check_last_label(&self, line: u64) -> Result<()> {
        let Collector::Classes(labeler) = &self.targets else { return Ok(()) };
        let is_last = self.roles.columns.labels == [self.dialect.width - 1];
        labeler.last_as_stub().filter(|_| is_last).map_or(Ok(()), |labels| {
            let [stub, whole] = labels.map(quoted);
            let why = format!(
                "the file seems cut short: it ends in {stub}, the start of the label {whole}; if it \
                 is whole, add a line break"
            );
            Err(self.place.fault_at(line, why))
        })
    }

    fn fault(&self, column: usize, line: u64, why: impl std::fmt::Display) -> Error {
        self.place.fault_at(line, format!("{}: {why}", self.dialect.describe(column)))
    }
}
