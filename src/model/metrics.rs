//! How well a model does on some rows.

use ndarray::ArrayView2;
use rayon::prelude::*;
use serde::Serialize;

use super::Model;
use super::prediction::{log_probability, log_sum_exp, predicted_class};
use crate::data::{ColumnStatistics, LabelEncoder, Labels, Targets};
use crate::loss::{LinearLoss, Loss};
use crate::{Dataset, Device, Error, Result};

/// A model's scores on a data set, as scikit-learn defines them. Each is `None` where it does not apply. Rows count
/// equally, whatever their weights. A multi-label model has the means over its labels of their accuracy, AUC and log loss.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The fraction of rows whose class is predicted. A label that the model does not know counts as a miss.
    pub accuracy: Option<f64>,
    /// The area under the ROC curve. With more than two classes it is the mean of each one's against the rest, over
    /// those that some rows have.
    pub auc: Option<f64>,
    /// The mean negative log-likelihood of the rows whose label the model knows, if it gives probabilities.
    pub log_loss: Option<f64>,
    /// The metrics of each of the model's classes.
    pub classes: Vec<ClassMetrics>,
    /// The root of the mean squared error over all rows and outputs.
    pub rmse: Option<f64>,
    /// The fraction of the targets' variance that the model explains, as a mean over the targets that vary.
    pub r2: Option<f64>,
    /// Under the Poisson, gamma and quantile losses, the mean of that loss, if it is finite.
    pub loss: Option<f64>,
}

/// The [`Metrics`] of one class.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassMetrics {
    /// The class's label.
    pub label: String,
    /// The number of rows of this class.
    pub rows: usize,
    /// The fraction of the rows predicted as this class that belong to it, if there are any.
    pub precision: Option<f64>,
    /// The fraction of the rows of this class that are predicted as it, if there are any.
    pub recall: Option<f64>,
}

impl Model {
    /// Scores the model on `data`, in one pass.
    pub fn metrics(&self, device: &Device, data: &Dataset) -> Result<Metrics> {
        match (&self.labels, &data.targets) {
            (Some(known), Targets::Classes { labels, class_ids }) => {
                let classes = Self::match_classes(known, labels);
                let class_of =
                    |&row: &u32| classes[class_ids[row as usize] as usize].unwrap_or(usize::MAX);
                let local_truth = Vec::from_iter(data.row_indices.iter().map(class_of));
                let ranks = data.ranks();
                let predictions = self.predict_dataset(device, data)?;
                let scores = predictions.scores();
                let all = ranks.all_gather(scores.as_slice().expect("standard layout"))?.concat();
                let scores = ArrayView2::from_shape((data.rows(), scores.ncols()), &all)
                    .expect("a row each");
                Ok(classification_metrics(
                    self.loss,
                    known,
                    scores,
                    &ranks.all_gather(&local_truth)?.concat(),
                ))
            }
            (None, Targets::Values(values)) if self.loss == Loss::MultiLabel => {
                self.multi_label_metrics(device, data, values.view())
            }
            (None, Targets::Values(values)) => {
                let squares = self.mean_squared_errors(device, data)?;
                let targets = ColumnStatistics::from_dense(values.view(), &data.row_indices)
                    .pooled(&data.partition)?;
                let explained = squares
                    .iter()
                    .zip(&targets.deviation)
                    .filter(|(_, deviation)| **deviation > 0.0);
                let r2 =
                    mean(explained.map(|(square, deviation)| 1.0 - square / deviation.powi(2)));
                Ok(Metrics {
                    rmse: mean(squares.into_iter()).map(f64::sqrt),
                    r2,
                    loss: self.mean_loss(device, data, values.view())?,
                    ..Metrics::default()
                })
            }
            _ => Err(Error::Data(
                "a model and its test data must both have classes, or both values".into(),
            )),
        }
    }

    /// The mean loss, if squared errors would misjudge a model that was fitted to it.
    fn mean_loss(
        &self,
        device: &Device,
        data: &Dataset,
        targets: ArrayView2<'_, f64>,
    ) -> Result<Option<f64>> {
        let mut loss = LinearLoss::from(self.loss);
        if !loss.has_log_link() && self.loss != Loss::Quantile {
            return Ok(None);
        }
        loss.parameter = self.training.loss_parameter.unwrap_or(loss.parameter);
        let predictions = self.predict_dataset(device, data)?;
        let of_row = |(&value, &row): (&f64, &u32)| {
            loss.of_score(
                if loss.has_log_link() { value.ln() } else { value },
                targets[(row as usize, 0)],
            )
        };
        let total = predictions.scores_f64().iter().zip(data.row_indices.iter()).map(of_row).sum();
        Ok(Some(data.ranks().sum_scalar(total)? / data.rows() as f64)
            .filter(|mean| mean.is_finite()))
    }

    /// Scores each label as a problem of two classes. A target of a half or more is present.
    fn multi_label_metrics(
        &self,
        device: &Device,
        data: &Dataset,
        targets: ArrayView2<'_, f64>,
    ) -> Result<Metrics> {
        self.check_target_count(targets.ncols())?;
        data.check_multi_label()?;
        let predictions = self.predict_dataset(device, data)?;
        let mut classes = LabelEncoder::default();
        ["0", "1"].into_iter().for_each(|label| classes.push(label));
        let (classes, ranks) = (classes.finish().0, data.ranks());
        let mut of_labels = Vec::new();
        for (scores, targets) in predictions.scores().columns().into_iter().zip(targets.columns()) {
            let scores = ranks.all_gather(&scores.to_vec())?.concat();
            let truth = Vec::from_iter(
                data.row_indices.iter().map(|&row| usize::from(targets[row as usize] >= 0.5)),
            );
            let scores = ArrayView2::from_shape((scores.len(), 1), &scores).expect("one column");
            of_labels.push(classification_metrics(
                self.loss,
                &classes,
                scores,
                &ranks.all_gather(&truth)?.concat(),
            ));
        }
        let mean_of = |field: fn(&Metrics) -> Option<f64>| mean(of_labels.iter().filter_map(field));
        Ok(Metrics {
            accuracy: mean_of(|label| label.accuracy),
            auc: mean_of(|label| label.auc),
            log_loss: mean_of(|label| label.log_loss),
            ..Metrics::default()
        })
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_usize), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

#[derive(Clone, Default)]
struct ClassCounts {
    actual: usize,
    predicted: usize,
    true_positives: usize,
}

/// `truth` has each row's class, which is past the `labels` if the model does not know it.
fn classification_metrics(
    loss: Loss,
    labels: &Labels,
    scores: ArrayView2<'_, f32>,
    truth: &[usize],
) -> Metrics {
    let classes = labels.len();
    let mut counts = vec![ClassCounts::default(); classes];
    for (row, &class) in scores.outer_iter().zip(truth) {
        let predicted = predicted_class(row, true);
        counts[predicted].predicted += 1;
        counts[predicted].true_positives += usize::from(predicted == class);
        if class < classes {
            counts[class].actual += 1;
        }
    }
    let normalizers = Vec::from_iter(scores.outer_iter().map(log_sum_exp));
    let log_probability =
        |row: usize, class| log_probability(scores.row(row), normalizers[row], class);
    let known = truth.iter().enumerate().filter(|(_, class)| **class < classes);
    let ranking_score = |row: usize, class: usize| match scores.ncols() {
        1 => f64::from(scores[(row, 0)]),
        2 if classes == 2 => f64::from(scores[(row, 1)]) - f64::from(scores[(row, 0)]),
        _ => log_probability(row, class),
    };
    let class_auc = |class: usize| {
        auc(truth
            .iter()
            .enumerate()
            .map(|(row, &actual)| (ranking_score(row, class), actual == class)))
    };
    let ranked_classes = (usize::from(classes == 2)..classes)
        .into_par_iter()
        .filter(|&class| counts[class].actual > 0);
    let ratio = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
    let class_metrics = |(label, counts): (&String, &ClassCounts)| ClassMetrics {
        label: label.clone(),
        rows: counts.actual,
        precision: ratio(counts.true_positives, counts.predicted),
        recall: ratio(counts.true_positives, counts.actual),
    };
    Metrics {
        accuracy: ratio(counts.iter().map(|counts| counts.true_positives).sum(), truth.len()),
        auc: mean(ranked_classes.filter_map(class_auc).collect::<Vec<_>>().into_iter()),
        log_loss: mean(known.map(|(row, &class)| -log_probability(row, class)))
            .filter(|_| loss.gives_probabilities()),
        classes: labels.names().iter().zip(&counts).map(class_metrics).collect(),
        ..Metrics::default()
    }
}

/// The chance that a positive row has a higher score than a negative one, where a tie counts a half.
fn auc(rows: impl Iterator<Item = (f64, bool)>) -> Option<f64> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut negatives, mut positives, mut wins) = (0.0, 0.0, 0.0);
    for tied in rows.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|(_, is_positive)| *is_positive).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + 0.5 * tied_negatives);
        negatives += tied_negatives;
        positives += tied_positives;
    }
    (negatives * positives > 0.0).then(|| wins / (negatives * positives))
}
