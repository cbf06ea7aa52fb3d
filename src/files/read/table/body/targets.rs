//! Parsing a row's labels and its weight.

use super::Body;
use crate::Result;
use crate::files::read::context::quoted;
use crate::files::read::rows::{TargetBuilder, TargetKind};
use crate::files::read::table::cells::{Cell, boolean, is_missing, seconds};
use crate::files::read::table::records::{Row, trim_cell};

impl Body<'_> {
    /// The first label column whose value the row misses.
    #[inline]
    pub(super) fn missing_label(&self, row: Row<'_>) -> Option<usize> {
        let is_class = self.request.target_kind == TargetKind::Classes;
        self.roles.columns.labels.iter().copied().find(|column| {
            let index = self.layout.margin + column;
            let cell = || trim_cell(row.get(index));
            row.numbers[index].is_nan()
                && is_missing(cell(), is_class)
                && !(self.quoted_na_is_class && row.cell(index).is_quoted && !cell().is_empty())
        })
    }

    /// Appends the row's labels, and its weight if the table has weights.
    #[inline]
    pub(super) fn push_targets(&mut self, row: Row<'_>) -> Result<()> {
        let Self { layout, roles, .. } = *self;
        for &column in &roles.columns.labels {
            let index = layout.margin + column;
            let pushed = match self.request.target_kind {
                TargetKind::Classes => self.push_class(row.cell(index)),
                TargetKind::Values | TargetKind::FeaturesOnly => self.push_value(row, index),
            };
            pushed.map_err(|reason| self.error(column, row.line, reason))?;
        }
        if let Some(column) = roles.columns.weight {
            let weight = self
                .weight(row, layout.margin + column)
                .map_err(|reason| self.error(column, row.line, reason))?;
            self.weights.push(weight);
        }
        Ok(())
    }

    fn push_class(&mut self, Cell { text, is_quoted }: Cell<'_>) -> Result<(), String> {
        // A number with a decimal comma is quoted for the comma's sake.
        let respelled = text
            .contains([',', '\u{2212}'])
            .then(|| text.replace(',', ".").replace('\u{2212}', "-"));
        match respelled.filter(|number| number.parse::<f64>().is_ok()) {
            Some(number) => self.targets.push(&number),
            None => self.targets.push_label(text, is_quoted),
        }
    }

    fn push_value(&mut self, row: Row<'_>, index: usize) -> Result<(), String> {
        let cell = trim_cell(row.get(index));
        let value = self.number(row, index)?.or_else(|| seconds(cell));
        let value = value.or_else(|| {
            boolean(cell).filter(|_| self.request.options.boolean_targets).map(f64::from)
        });
        let not_a_number =
            || format!("the target {} is not a number; --label names another column", quoted(cell));
        self.targets.push_value(value.ok_or_else(not_a_number)?);
        self.targets.check_last(self.request.options.loss)
    }

    fn weight(&mut self, row: Row<'_>, index: usize) -> Result<f32, String> {
        match self.number(row, index)? {
            Some(weight @ 0.0..) => Ok(weight as f32),
            Some(weight) => Err(format!("the weight {weight} is negative")),
            None => Err(format!("{} is not a number", quoted(row.get(index)))),
        }
    }

    fn number(&mut self, row: Row<'_>, index: usize) -> Result<Option<f64>, String> {
        match row.numbers[index] {
            value if !value.is_nan() && self.number_parser.accepts(row.get(index)) => {
                Ok(Some(value))
            }
            _ => self.number_parser.read(trim_cell(row.get(index)), row.line),
        }
    }

    /// Fails if the file, which has no final line break, seems cut inside its last label. Such a row
    /// has the right number of cells, so no other check notices.
    pub fn check_last_label(&self) -> Result<()> {
        let TargetBuilder::Classes(encoder) = &self.targets else { return Ok(()) };
        let is_last = self.roles.columns.labels == [self.layout.width - 1];
        let Some((labels, line)) =
            encoder.truncated_last_label().filter(|_| is_last).zip(self.last_line)
        else {
            return Ok(());
        };
        let [stub, whole] = labels.map(quoted);
        let reason = format!(
            "the file seems cut short: it ends in {stub}, the start of the label {whole}; if it \
                 is whole, add a line break"
        );
        Err(self.file.error_at(line, reason))
    }
}
