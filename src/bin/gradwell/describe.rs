//! Text descriptions of a table's columns, a model's coefficients and its metrics.

use anyhow::Result;
use gradwell::{ClassMetrics, Coefficient, Column, Metrics, Model, Role};

use crate::{escape, output};

/// The most names in a line, and the most classes in a table.
const MAX_LISTED: usize = 20;

/// A name and its value, printed as one line.
pub type Field = (&'static str, String);

/// Joins the first `MAX_LISTED` items with commas, and counts the rest.
pub fn join_truncated(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let listed = Vec::from_iter(items.by_ref().take(MAX_LISTED)).join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// Lists the columns of each role, and those with missing cells.
pub fn column_fields(columns: &[Column]) -> Vec<Field> {
    let roles = [
        ("target", Role::Target),
        ("row weights", Role::Weight),
        ("numbers", Role::Number),
        ("dates, times", Role::Time),
        ("booleans", Role::Boolean),
        ("categories", Role::Categories),
        ("left out", Role::LeftOut),
    ];
    let label_with_count = |column: &Column| match column.categories {
        0 => column.name.clone(),
        count => format!("{} ({count})", column.name),
    };
    let of_role = |(title, role)| {
        (
            title,
            join_truncated(
                columns.iter().filter(|column| column.role == role).map(label_with_count),
            ),
        )
    };
    let imputed = columns
        .iter()
        .filter(|column| column.missing > 0)
        .map(|column| format!("{} ({})", column.name, column.missing));
    let lines = roles.into_iter().map(of_role).chain([("missing cells", join_truncated(imputed))]);
    lines.filter(|(_, names)| !names.is_empty()).collect()
}

/// The layer widths, such as `784-128-10`.
pub fn format_widths(model: &Model) -> String {
    model.weights().widths().iter().map(usize::to_string).collect::<Vec<_>>().join("-")
}

fn percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}

pub fn metrics(metrics: &Metrics) -> Vec<Field> {
    let lines = [
        ("test accuracy", metrics.accuracy.map(percent)),
        ("test AUC", metrics.auc.map(|auc| format!("{auc:.4}"))),
        ("test log loss", metrics.log_loss.map(|loss| format!("{loss:.4}"))),
        ("test RMSE", metrics.rmse.map(|rmse| format!("{rmse:.6}"))),
        ("test R²", metrics.r2.map(|r2| format!("{r2:.4}"))),
        ("test loss", metrics.loss.map(format_number)),
    ];
    lines.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn print_classes(classes: &[ClassMetrics]) -> Result<()> {
    if classes.is_empty() {
        return Ok(());
    }
    let row = |ClassMetrics { label, rows, precision, recall, .. }: &ClassMetrics| {
        let cell = |fraction: &Option<f64>| fraction.map_or("-".into(), percent);
        vec![escape::terminal(label).into(), rows.to_string(), cell(precision), cell(recall)]
    };
    output::print("")?;
    output::print_table(
        &["class", "test rows", "precision", "recall"],
        classes.iter().take(MAX_LISTED).map(row),
    )?;
    match classes.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => output::print(format_args!("and {more} more, which --json gives")),
    }
}

/// Prints a linear model's largest nonzero coefficients, at most `max_count`, and counts the rest.
pub fn print_coefficients(model: &Model, max_count: usize) -> Result<()> {
    let Some((weights, _)) = model.weights().layers().next().filter(|_| model.is_linear()) else {
        return Ok(());
    };
    let nonzeros = weights.iter().filter(|&&weight| weight != 0.0).count();
    let shown = model.coefficients(max_count.min(nonzeros));
    if let Some(first) = shown.first() {
        let header = [
            Some("feature"),
            first.class.as_ref().map(|_| "class"),
            Some("coefficient"),
            first.standardized.map(|_| "standardised"),
        ];
        let row = |Coefficient { name, class, value, standardized, .. }: &Coefficient| {
            let texts = [name].into_iter().chain(class).map(|text| escape::terminal(text).into());
            texts
                .chain(
                    [value]
                        .into_iter()
                        .chain(standardized)
                        .map(|&value| format_number(value.into())),
                )
                .collect()
        };
        output::print("")?;
        output::print_table(&Vec::from_iter(header.into_iter().flatten()), shown.iter().map(row))?;
    }
    match (nonzeros - shown.len(), weights.len() - nonzeros) {
        (0, 0) => Ok(()),
        (smaller, zeros) => {
            output::print(format_args!("not shown: {smaller} smaller, and {zeros} that are zero"))
        }
    }
}

/// Formats a number with five significant digits, and a space in place of a plus sign.
pub fn format_number(value: f64) -> String {
    let sign = if value < 0.0 { "-" } else { " " };
    match value.abs() {
        0.0 => " 0".into(),
        magnitude @ 1e-3..1e5 => {
            format!("{sign}{magnitude:.*}", (4.0 - magnitude.log10().floor()) as usize)
        }
        magnitude => format!("{sign}{magnitude:.4e}"),
    }
}
