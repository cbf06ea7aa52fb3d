//! What a model says of some rows.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2};

use crate::data::Labels;

/// A model's outputs for some rows.
#[derive(Clone, Debug)]
pub struct Predictions {
    pub(super) scores: Array2<f32>,
    pub(super) labels: Option<Arc<Labels>>,
}

impl Predictions {
    /// Rows by outputs: a classifier's logits, or a regression model's values.
    pub fn scores(&self) -> ArrayView2<'_, f32> {
        self.scores.view()
    }

    /// Each row's class: that of the highest score, the first in a tie. Where two classes share one
    /// score, the later if it is positive.
    pub fn classes(&self) -> Vec<usize> {
        let highest = |row: ArrayView1<'_, f32>| {
            if row.len() == 1 && self.labels.is_some() {
                return usize::from(row[0] > 0.0);
            }
            (1..row.len()).fold(0, |best, next| if row[next] > row[best] { next } else { best })
        };
        self.scores.rows().into_iter().map(highest).collect()
    }

    /// Each row's label as the training data spelled it, or `None` for a regression model.
    pub fn labels(&self) -> Option<Vec<&str>> {
        let names = self.labels.as_ref()?.names();
        Some(self.classes().into_iter().map(|class| names[class].as_str()).collect())
    }
}
