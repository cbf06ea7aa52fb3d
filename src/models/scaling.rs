//! Standardisation, as a change of variables that leaves the objective as it was.
//!
//! Training sees features of mean 0 and deviation 1, and targets of mean 0 in one common unit.
//! Folding both maps into the weights gives a network for the raw data.

use std::sync::Arc;

use super::{Layer, Loss, Weights};
use crate::data::{Statistics, Targets};
use crate::device::{LossKernel, Standardizer};
use crate::{Dataset, Result};

#[derive(Clone)]
pub(crate) struct Scaling {
    pub features: Arc<Standardizer>,
    /// A target is `centre + unit ·` its scaled value.
    pub centre: Vec<f64>,
    pub unit: f64,
    loss: Loss,
    /// About the raw loss of a network whose scaled scores are zero, or more.
    pub idle_loss: f64,
}

impl Scaling {
    /// With `keep_constant`, the weights of a constant feature survive; otherwise they end as zero.
    pub fn new(data: &Dataset, loss: Loss, standardize: bool, keep_constant: bool) -> Result<Self> {
        let features = Arc::new(match standardize {
            true => data.statistics.standardizer(f32::from(keep_constant)),
            false => Standardizer::identity(data.features()),
        });
        let (mut centre, mut unit) = (vec![0.0; data.outputs()], 1.0);
        let idle_loss = match &data.targets {
            Targets::Classes { labels, .. } => (labels.len() as f64).ln(),
            Targets::Values(values) => {
                let Statistics { mean, deviation, .. } =
                    Statistics::of(values.view(), &data.members).pooled(&data.share)?;
                let squares = |values: &[f64]| values.iter().map(|x| x * x).sum::<f64>();
                warn_of_unlike_targets(&deviation);
                let offset = if standardize { 0.0 } else { squares(&mean) };
                if standardize {
                    let spread = (squares(&deviation) / mean.len() as f64).sqrt();
                    (centre, unit) = (mean, if spread > 1e-30 { spread } else { 1.0 });
                }
                (0.5 * (squares(&deviation) + offset)).max(unit * unit)
            }
        };
        Ok(Self { features, centre, unit, loss, idle_loss })
    }

    pub fn kernel(&self) -> LossKernel {
        self.loss.kernel(self.unit)
    }

    /// What a scaled loss is multiplied by to give the raw one.
    pub fn loss_unit(&self) -> f64 {
        self.unit * self.unit
    }

    /// What gradients are multiplied by. Huber's slope stops at 1/unit, which for large targets
    /// would leave them too small to learn from.
    pub fn gain(&self) -> f64 {
        if self.loss == Loss::Huber { self.unit.max(1.0) } else { 1.0 }
    }

    /// About the size of a scaled loss's slopes at the start.
    pub fn usual_slope(&self) -> f64 {
        let error = (2.0 * self.idle_loss).sqrt() / self.unit;
        match self.loss {
            Loss::Square => error,
            Loss::Huber => error.min(self.unit.recip()),
            _ => 1.0,
        }
    }

    /// Turns weights for scaled data into weights for raw data.
    pub fn fold(&self, weights: &mut Weights) {
        let Layer { weight, bias } = &mut weights.layers[0];
        for (mut row, bias) in weight.rows_mut().into_iter().zip(bias) {
            row.iter_mut().zip(&self.features.scale).for_each(|(weight, scale)| *weight *= scale);
            *bias = (f64::from(*bias) - self.at_mean(&row)) as f32;
        }
        map_outputs(weights, self.unit, |unit, bias| self.centre[unit] + self.unit * bias);
    }

    /// The inverse of [`fold`](Self::fold), where constant features are kept.
    pub fn unfold(&self, weights: &mut Weights) {
        map_outputs(weights, 1.0 / self.unit, |unit, bias| (bias - self.centre[unit]) / self.unit);
        let Layer { weight, bias } = &mut weights.layers[0];
        for (mut row, bias) in weight.rows_mut().into_iter().zip(bias) {
            *bias = (f64::from(*bias) + self.at_mean(&row)) as f32;
            row.iter_mut().zip(&self.features.scale).for_each(|(weight, scale)| *weight /= scale);
        }
    }

    fn at_mean<'a>(&self, row: impl IntoIterator<Item = &'a f32>) -> f64 {
        row.into_iter().zip(&self.features.mean).map(|(&w, &m)| f64::from(w) * f64::from(m)).sum()
    }
}

/// The loss adds the targets' errors in their own units, so a far smaller target barely counts.
fn warn_of_unlike_targets(deviations: &[f64]) {
    let largest = deviations.iter().copied().fold(0.0, f64::max);
    if let Some(small) = deviations.iter().position(|&d| d > 0.0 && 30.0 * d < largest) {
        log::warn!(
            "target {} varies {:.0} times less than another, so the loss barely sees it: bring the \
             targets to like units, or train a model for each",
            small + 1,
            largest / deviations[small]
        );
    }
}

fn map_outputs(weights: &mut Weights, factor: f64, new_bias: impl Fn(usize, f64) -> f64) {
    let Layer { weight, bias } = weights.layers.last_mut().expect("a network has a layer");
    weight.mapv_inplace(|weight| (f64::from(weight) * factor) as f32);
    bias.indexed_iter_mut()
        .for_each(|(unit, bias)| *bias = new_bias(unit, f64::from(*bias)) as f32);
}
