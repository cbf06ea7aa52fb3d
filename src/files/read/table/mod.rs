//! Tables, as people and spreadsheets save them.

mod cells;
mod columns;
mod dialect;
mod header;
mod plain;
mod records;
mod separator;
mod title;

use std::io::Read;

use cells::{Numerals, is_missing, is_text};
pub(super) use columns::Options;
use columns::Roles;
use csv::StringRecord;
use dialect::Dialect;
use plain::Plain;
use records::Records;

use super::gauge::Gauge;
use super::place::{Place, quoted};
use super::rows::{Collector, Like, Rows, Wanted, checked_size, matrix, number};
use super::source::Source;
use super::text::Lines;
use super::turn::Turn;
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
    let (place, gauge, turn) = (source.place, source.gauge.clone(), source.turn);
    let mut lines = Lines::new(place, source.text());
    let sample = dialect::sample(&mut lines)?;
    let trained = like.and_then(|like| like.schema.columns.as_ref());
    let dialect = Dialect::find(place, &sample, options, trained)?;
    let roles = Roles::assign(&dialect, options, wanted, like).map_err(|why| place.fault(why))?;
    let mut table = Table {
        place,
        gauge,
        turn,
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
    let mut records = Records::new(place, dialect.delimiter, sample.chain(lines.rest));
    let (mut record, mut plain) =
        (StringRecord::new(), Plain::new(&dialect, &roles.columns.features));
    let (mut index, mut last_line) = (0, 0);
    while let Some((line, text)) = records.peek()? {
        if index >= dialect.leading_rows && table.push_plain(&mut plain, text, line)? {
            records.skip();
            last_line = line;
            continue;
        }
        let Some(line) = records.next_into(&mut record)? else { break };
        if dialect.joins_rows(&record) {
            return Err(place.fault_at(line, "a quote opens here and takes in the rows below"));
        }
        if index >= dialect.leading_rows {
            dialect.check_width(&record).map_err(|why| place.fault_at(line, why))?;
            table.push_record(&record, line)?;
        }
        (index, last_line) = (index + 1, line);
    }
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
        count: rows,
        features: matrix(turn.among(rows), values).into(),
        targets,
        weights: roles.weight.map(|_| weights),
        schema: Schema { columns: Some(roles.columns), ..Schema::default() },
    })
}

/// The rows read so far.
struct Table<'a> {
    place: Place<'a>,
    gauge: Gauge,
    turn: Turn,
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
    /// Takes the line if it is a plain row, and says whether it is.
    fn push_plain(&mut self, plain: &mut Plain, text: &[u8], line: u64) -> Result<bool> {
        let start = self.make_room()?;
        self.values.resize(start + self.roles.columns.features.len(), 0.0);
        let Some(cell) = plain.split(text, &self.numerals, &mut self.values[start..]) else {
            self.values.truncate(start);
            return Ok(false);
        };
        self.finish_row(start, &[], cell, line).map(|()| true)
    }

    fn push_record(&mut self, record: &StringRecord, line: u64) -> Result<()> {
        let Self { dialect, roles, .. } = *self;
        let start = self.make_room()?;
        self.finish_row(start, &roles.columns.features, |column| dialect.cell(record, column), line)
    }

    /// Returns where the next row's values start.
    fn make_room(&mut self) -> Result<usize> {
        let (start, width) = (self.values.len(), self.roles.columns.features.len());
        checked_size(self.place, self.turn.among(self.rows + 1), width)?;
        (self.gauge.check_memory(4 * start + 8 * self.rows))
            .and_then(|()| memory::reserve(&mut self.values, width))
            .map_err(|limit| self.place.past(limit))?;
        Ok(start)
    }

    /// Reads the features that are `unread`, the labels and the weight.
    fn finish_row<'a>(
        &mut self,
        start: usize,
        unread: &[usize],
        cell: impl Fn(usize) -> &'a str,
        line: u64,
    ) -> Result<()> {
        let Self { dialect, roles, .. } = *self;
        let labels = &roles.columns.labels;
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
        if self.turn.own(self.rows).is_none() {
            self.values.truncate(start);
        }
        self.rows += 1;
        Ok(())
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
