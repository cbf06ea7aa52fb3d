//! A model's scores, classes and probabilities for some rows.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2, CowArray, Ix2};

use crate::data::{Labels, Offsets};
use crate::loss::Loss;

/// A model's outputs for some rows.
#[derive(Clone, Debug)]
pub struct Predictions {
    scores: Array2<f32>,
    /// The scores before rounding, if the targets have offsets.
    scores_f64: Option<Array2<f64>>,
    labels: Option<Arc<Labels>>,
    loss: Loss,
}

impl Predictions {
    /// Adds the targets' `offsets` to the scores, which must be values or logits.
    pub(super) fn new(
        scores: Array2<f32>,
        offsets: &Offsets,
        labels: Option<Arc<Labels>>,
        loss: Loss,
    ) -> Self {
        if offsets.is_empty() {
            return Self { scores, scores_f64: None, labels, loss };
        }
        let mut scores_f64 = scores.mapv(f64::from);
        offsets.iter().for_each(|(output, offset)| {
            scores_f64.column_mut(output).mapv_inplace(|z| z + offset)
        });
        Self {
            scores: scores_f64.mapv(|score| score as f32),
            scores_f64: Some(scores_f64),
            labels,
            loss,
        }
    }

    /// The [`scores`](Self::scores) in `f64`. Where the targets lie far from zero, as timestamps do, they have more
    /// digits than an `f32`.
    pub fn scores_f64(&self) -> CowArray<'_, f64, Ix2> {
        self.scores_f64.as_ref().map_or_else(|| self.scores.mapv(f64::from).into(), Into::into)
    }

    /// Rows by outputs: a classifier's logits, or a regression model's values. Under a log link those are the
    /// means, and not their logarithms.
    pub fn scores(&self) -> ArrayView2<'_, f32> {
        self.scores.view()
    }

    /// Each row's class: that of the highest score, the first in a tie. Where two classes share one
    /// score, the later if it is positive.
    pub fn classes(&self) -> Vec<usize> {
        self.scores.outer_iter().map(|row| predicted_class(row, self.labels.is_some())).collect()
    }

    /// Rows by classes, in the order of the model's labels. Only the logistic loss and the softmax give them, and the
    /// multi-label loss, whose labels are its outputs.
    pub fn probabilities(&self) -> Option<Array2<f64>> {
        if self.loss == Loss::MultiLabel {
            return Some(self.scores.mapv(|z| 1.0 / (1.0 + f64::from(-z).exp())));
        }
        let classes = self.labels.as_ref().filter(|_| self.loss.gives_probabilities())?.len();
        let mut probabilities = Array2::zeros((self.scores.nrows(), classes));
        for (mut to, row) in probabilities.outer_iter_mut().zip(self.scores.outer_iter()) {
            let normalizer = log_sum_exp(row);
            to.indexed_iter_mut()
                .for_each(|(class, to)| *to = log_probability(row, normalizer, class).exp());
        }
        Some(probabilities)
    }

    /// Rows by outputs, for a multi-label model: whether the row more likely has that label than not.
    pub fn label_sets(&self) -> Option<Array2<bool>> {
        (self.loss == Loss::MultiLabel).then(|| self.scores.mapv(|z| z > 0.0))
    }

    /// Each row's label as the training data spelled it, or `None` for a regression model.
    pub fn labels(&self) -> Option<Vec<&str>> {
        let names = self.labels.as_ref()?.names();
        Some(self.classes().into_iter().map(|class| names[class].as_str()).collect())
    }
}

pub(super) fn predicted_class(row: ArrayView1<'_, f32>, has_classes: bool) -> usize {
    if row.len() == 1 && has_classes {
        return usize::from(row[0] > 0.0);
    }
    (1..row.len()).fold(0, |best, next| if row[next] > row[best] { next } else { best })
}

/// The softmax's normalizer, as a logarithm. Where two classes share one score, the first has a score of 0.
pub(super) fn log_sum_exp(row: ArrayView1<'_, f32>) -> f64 {
    let scores = row.iter().map(|&score| f64::from(score)).chain((row.len() == 1).then_some(0.0));
    let max = scores.clone().fold(f64::MIN, f64::max);
    max + scores.map(|score| (score - max).exp()).sum::<f64>().ln()
}

pub(super) fn log_probability(row: ArrayView1<'_, f32>, normalizer: f64, class: usize) -> f64 {
    let score = if row.len() > 1 { row[class] } else { class as f32 * row[0] };
    f64::from(score) - normalizer
}
