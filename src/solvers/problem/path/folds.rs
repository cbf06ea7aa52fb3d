//! Cross-validation: dealing rows to folds, and scoring the rows that a fold holds out.

use ndarray::{Array2, Axis, concatenate};
use rand::seq::SliceRandom;

use super::result::SparseLayer;
use crate::data::{SeedPurpose, Targets, seeded_rng};
use crate::linear::ProblemData;
use crate::weights::Layer;
use crate::{Dataset, Device, Error, Loss, Model, Result};

/// The most weights, and the most scores, of the models that are scored in one pass.
const MAX_SCORED_VALUES: usize = 1 << 22;

/// Each fold's rows of the data's matrix, in order. Rows of no weight are in none.
pub(super) fn deal(prepared: &ProblemData, folds: usize, seed: u64) -> Result<Vec<Vec<u32>>> {
    let data = prepared.without_zero_weight_rows()?;
    let mut rows = data.row_indices.to_vec();
    if folds > rows.len() {
        return Err(Error::setting(
            "folds",
            format!("{folds} are too many for {} rows", rows.len()),
        ));
    }
    rows.shuffle(&mut seeded_rng(seed, SeedPurpose::Split));
    if let Targets::Classes { labels, class_ids } = &data.targets {
        if let Some(class) = data.class_totals(false)?.iter().position(|&count| count == 1.0) {
            let label = &labels.names()[class];
            return Err(Error::Data(format!(
                "the class {label:?} has one row, and cross-validation needs two of each"
            )));
        }
        rows.sort_by_key(|&row| class_ids[row as usize]);
    }
    let fold = |first: usize| {
        let mut rows = Vec::from_iter(rows[first..].iter().copied().step_by(folds));
        rows.sort_unstable();
        rows
    };
    Ok((0..folds).map(fold).collect())
}

/// The loss of one fold's held-out rows at each point.
pub(super) struct FoldLosses {
    /// The rows' total weight.
    weight: f64,
    means: Vec<f64>,
}

impl FoldLosses {
    /// Scores `rows` of the matrix under `template` with each of `layers`. `fitted` is the data that they were fitted to,
    /// before it was `prepared`.
    pub fn new(
        device: &Device,
        fitted: &Dataset,
        prepared: &ProblemData,
        rows: &[u32],
        template: &Model,
        layers: &[SparseLayer],
    ) -> Result<Self> {
        let (classes, features) = template.weights.layers[0].weight.dim();
        let target_offset = template.weights.offsets.targets.get_or_zero(0);
        let weight: f64 = rows.iter().map(|&row| prepared.row_weight(row)).sum();
        let mut means = Vec::new();
        // Many models side by side are one model of many outputs, whose scores are left as they are under the square loss.
        for layers in
            layers.chunks((MAX_SCORED_VALUES / (classes * features.max(rows.len()))).max(1))
        {
            let mut stacked = Array2::zeros((layers.len() * classes, features));
            layers
                .iter()
                .zip(stacked.axis_chunks_iter_mut(Axis(0), classes))
                .for_each(|(layer, to)| layer.fill(to));
            let biases = Vec::from_iter(layers.iter().map(|layer| layer.bias.view()));
            let mut model = Model { loss: Loss::Square, labels: None, ..template.clone() };
            model.weights.layers = vec![Layer {
                weight: stacked,
                bias: concatenate(Axis(0), &biases).expect("one axis"),
            }];
            model.weights.offsets.targets = Default::default();
            let predictions = model.predict_listed(device, fitted, rows)?;
            let mut sums = vec![0.0; layers.len()];
            let mut widened = vec![0.0; classes];
            for (&row, scores) in rows.iter().zip(predictions.scores().outer_iter()) {
                for (sum, scores) in sums
                    .iter_mut()
                    .zip(scores.to_slice().expect("a whole row").chunks_exact(classes))
                {
                    widened
                        .iter_mut()
                        .zip(scores)
                        .for_each(|(to, &score)| *to = f64::from(score) + target_offset);
                    *sum += prepared.weighted_loss(row, &widened);
                }
            }
            means.extend(sums.into_iter().map(|sum| (sum / weight).min(f64::MAX)));
        }
        Ok(Self { weight, means })
    }

    /// The mean loss of all folds' rows at a point, and its standard error, as glmnet takes them.
    pub fn pooled(folds: &[Self], point: usize) -> (f64, f64) {
        let total: f64 = folds.iter().map(|fold| fold.weight).sum();
        let mean_of = |value: &dyn Fn(f64) -> f64| {
            folds.iter().map(|fold| fold.weight / total * value(fold.means[point])).sum::<f64>()
        };
        let mean = mean_of(&|loss| loss);
        (
            mean,
            (mean_of(&|loss| (loss - mean).powi(2)) / (folds.len() - 1) as f64)
                .sqrt()
                .min(f64::MAX),
        )
    }
}
