//! What every reader is asked for, and what it gives back.

use ndarray::Array2;

use super::source::{Place, quoted};
use crate::data::{Labeler, Schema, Targets, dense_size};
use crate::{Error, Features, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Classes,
    Values,
    FeaturesOnly,
}

/// The training file that a later file must match.
#[derive(Clone, Copy)]
pub(super) struct Like<'a> {
    pub schema: &'a Schema,
    pub features: usize,
}

pub(super) struct Rows {
    pub features: Features,
    pub targets: Collector,
    pub weights: Option<Vec<f32>>,
    pub schema: Schema,
}

/// Gathers the targets, row after row.
pub(super) enum Collector {
    Classes(Labeler),
    Values(Vec<f32>),
    Ignored,
}

impl Collector {
    pub fn new(wanted: Wanted) -> Self {
        match wanted {
            Wanted::Classes => Self::Classes(Labeler::default()),
            Wanted::Values => Self::Values(Vec::new()),
            Wanted::FeaturesOnly => Self::Ignored,
        }
    }

    /// Fails with the reason.
    pub fn push(&mut self, label: &str) -> Result<(), String> {
        match self {
            Self::Classes(_) if label.parse().is_ok_and(|value: f64| !value.is_finite()) => {
                return Err(format!("the label is {label}"));
            }
            Self::Classes(labeler) => labeler.push(label),
            Self::Values(values) => {
                values.push(number(label).map_err(|why| format!("the target {why}"))?)
            }
            Self::Ignored => {}
        }
        Ok(())
    }

    pub fn finish(self, rows: usize) -> Result<Targets> {
        match self {
            Self::Classes(labeler) => Ok(labeler.into()),
            Self::Values(values) => Ok(Targets::Values(matrix(rows, values).into_shared())),
            Self::Ignored => Err(Error::Data("no labels were read".into())),
        }
    }
}

/// Parses a finite `f32`, or fails with the reason.
pub(super) fn number(text: &str) -> Result<f32, String> {
    match text.parse::<f32>() {
        Ok(value) if value.is_finite() => Ok(value),
        Ok(_) => Err(format!("{} is not finite as an f32", quoted(text))),
        Err(_) => Err(format!("{} is not a number", quoted(text))),
    }
}

/// `values` as `rows` equal rows.
pub(super) fn matrix(rows: usize, values: Vec<f32>) -> Array2<f32> {
    let columns = values.len().checked_div(rows).unwrap_or(0);
    Array2::from_shape_vec((rows, columns), values).expect("whole rows")
}

/// The number of values in a matrix, unless it is past the limit.
pub(super) fn checked_size(place: Place<'_>, rows: usize, columns: usize) -> Result<usize> {
    dense_size(rows, columns).map_err(|limit| place.past(limit))
}

/// Makes room for `more` values, or fails where `Vec` would abort the process.
pub(super) fn reserve(values: &mut Vec<f32>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| Error::OutOfMemory("the host cannot hold the data".into()))
}
