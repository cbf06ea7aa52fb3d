//! What a problem's defaults come to on its data: the classes, the loss, the rows' weights and the ridge.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::Axis;

use super::Problem;
use crate::bounds::Bounds;
use crate::data::{Compression, CompressionThresholds};
use crate::linear::{ProblemData, Standardization};
use crate::loss::LinearLoss;
use crate::penalty::Penalty;
use crate::storage::{CheckpointPaths, DefaultsRevision};
use crate::weights::Layer;
use crate::{Dataset, Error, Loss, Model, Result, Weights};

/// The largest offset under a log link. Its exponential is near the greatest `f32`.
const MAX_LOG_OFFSET: f64 = 80.0;

impl Problem {
    /// Prepares the data, under the defaults of the run that `checkpoints` resumes, if there is one.
    pub(super) fn prepare_data(&self, checkpoints: &CheckpointPaths) -> Result<ProblemData> {
        let mut data = self.data.for_checkpoint_revision(checkpoints)?;
        let totals = data.class_totals(true)?;
        let (mut class_weights, total_weight) = self.class_factors(&data, &totals)?;
        let has_weight = Vec::from_iter(
            totals.iter().zip(&class_weights).map(|(total, factor)| total * factor > 0.0),
        );
        if totals.len() > 1 && has_weight.iter().filter(|&&has| has).count() < 2 {
            return Err(Error::Data(
                "too few rows have any weight: a classifier needs two classes with some".into(),
            ));
        }
        // The intercept of a class with no weight would fall for ever.
        if totals.len() > 1
            && has_weight.contains(&false)
            && data.revision != DefaultsRevision::First
        {
            data = data.retain_classes(&has_weight)?;
            let kept = class_weights.into_iter().zip(has_weight).filter(|&(_, has)| has);
            class_weights = kept.map(|(factor, _)| factor).collect();
        }
        let default_loss = if data.outputs() == 2 { Loss::Logistic } else { Loss::Softmax };
        let loss = self.with_parameter(self.loss.unwrap_or(default_loss))?;
        let score_offsets =
            self.offset.map(|feature| take_offsets(&mut data, feature, loss.kind)).transpose()?;
        let compression = match loss.is_multiclass() || loss.takes_classes() && !loss.is_smooth() {
            true => Compression::choose(&data, CompressionThresholds::LINEAR)?,
            false => Compression::default(),
        };
        let data = data.compressed(&compression)?;
        let mut data = if self.intercept { data } else { data.without_offsets()? };
        let mut standardization = None;
        if self.standardize {
            let (units, standardized) = Standardization::fit_transform(&data)?;
            (data, standardization) = (standardized, Some(Arc::new(units)));
        }
        let prepared = ProblemData {
            data,
            standardization,
            compression,
            loss,
            score_offsets,
            intercept: self.intercept,
            class_weights,
            total_weight,
        };
        prepared.check().map(|()| prepared)
    }

    /// The loss with its parameter: the one that was set, or else a starting model's, or else the default.
    fn with_parameter(&self, kind: Loss) -> Result<LinearLoss> {
        let mut loss = LinearLoss::from(kind);
        let start = self.start.as_ref().filter(|model| model.loss == kind);
        let inherited =
            kind.spec().parameter.zip(start.and_then(|model| model.training.loss_parameter));
        let inherited = inherited.map(|(parameter, value)| (parameter.name, value));
        for &(name, value) in inherited.iter().chain(&self.loss_parameters) {
            let parameter = kind.spec().parameter.filter(|parameter| parameter.name == name);
            let unused = || Error::setting(name, format!("the {kind} loss has none"));
            parameter.ok_or_else(unused)?.bounds.check(name, value)?;
            loss.parameter = value;
        }
        Ok(loss)
    }

    /// Each class's factor, from the `totals` of its rows' weights, and the weight of all rows after that. Balancing
    /// leaves that weight as it was.
    fn class_factors(&self, data: &Dataset, totals: &[f64]) -> Result<(Vec<f64>, f64)> {
        let refuse = |reason: String| Error::setting("class weights", reason);
        let total = data.mean_weight()? * data.rows() as f64;
        if data.class_labels().is_none() {
            let unused = self.class_weights.is_empty() && !self.balanced;
            return unused
                .then(|| (Vec::new(), total))
                .ok_or_else(|| refuse("the data has values, not classes".into()));
        }
        let balance =
            |total: &f64| if self.balanced { total.max(f64::MIN_POSITIVE).recip() } else { 1.0 };
        let mut weights = Vec::from_iter(totals.iter().map(balance));
        let sum = |weights: &[f64]| {
            weights.iter().zip(totals).map(|(factor, total)| factor * total).sum::<f64>()
        };
        let before = sum(&weights);
        for (label, weight) in &self.class_weights {
            Bounds::NonNegative.check("class weights", *weight)?;
            weights[data.class_index(label)?] *= weight;
        }
        let total = total * (sum(&weights) / before);
        Ok((weights, total))
    }

    /// The plain penalty, with its ridge.
    pub(super) fn penalty_for(&self, prepared: &ProblemData) -> Penalty {
        let l2 = self.l2.unwrap_or(match prepared.data.revision {
            DefaultsRevision::First => (prepared.data.rows() as f64).recip(),
            _ if self.penalty.l1 > 0.0 || self.structure.has_penalty() => 0.0,
            // Ranks add the weights in another order, and a checkpoint must find the same ridge: round to 32 bits.
            _ if self.data.weights.is_some() => {
                f64::from_bits((prepared.total_weight.to_bits() + (1 << 19)) >> 20 << 20).recip()
            }
            DefaultsRevision::Second => prepared.total_weight.recip(),
        });
        Penalty { l2, ..self.penalty.clone() }
    }

    /// With no intercept nothing takes up an offset, so the features are rounded as they stand. That matters where
    /// another column could cancel the offset, and leave the lost digits to count.
    pub(super) fn check_needs_no_offsets(
        &self,
        prepared: &ProblemData,
        penalty: &Penalty,
    ) -> Result<()> {
        if self.intercept
            || self.data.offsets.is_empty()
            || prepared.data.revision == DefaultsRevision::First
        {
            return Ok(());
        }
        let is_penalized = penalty.l2 > 0.0 || penalty.l1 > 0.0;
        match self.data.near_constant_features()[..] {
            [first, second, ..] => Some((first, second)),
            [first] if !is_penalized => self.data.first_nonzero_constant_feature().map(|other| (first, other)),
            _ => None,
        }
        .map_or(Ok(()), |(first, second)| {
            Err(Error::Data(format!(
                "feature {first} (counting from 0) varies only in digits that f32 drops, and feature {second} could \
                 cancel the rest: fit an intercept, so that it can be centred, or subtract its offset"
            )))
        })
    }

    /// The starting model, without the classes that have no weight here.
    pub(super) fn start_for(&self, prepared: &ProblemData) -> Option<Cow<'_, Model>> {
        let start = self.start.as_ref()?;
        let Some((start_labels, labels)) = start.labels.as_ref().zip(prepared.data.class_labels())
        else {
            return Some(Cow::Borrowed(start));
        };
        let classes = Vec::from_iter(start_labels.match_classes(labels).into_iter().flatten());
        let are_dropped = labels.len() < start_labels.len()
            && start_labels.len() == self.data.outputs()
            && classes.len() == labels.len();
        Some(match &start.weights.layers[..] {
            [Layer { weight, bias }] if are_dropped => {
                let layer = Layer {
                    weight: weight.select(Axis(0), &classes),
                    bias: bias.select(Axis(0), &classes),
                };
                let weights = Weights::with_offsets(vec![layer], start.weights.offsets.clone());
                Cow::Owned(Model { weights, labels: Some(Arc::clone(labels)), ..start.clone() })
            }
            _ => Cow::Borrowed(start),
        })
    }
}

/// Each matrix row's value of a `feature`, which is then zero in `data`.
fn take_offsets(data: &mut Dataset, feature: usize, loss: Loss) -> Result<Arc<[f64]>> {
    let refuse = |reason: String| Error::setting("offset", reason);
    if loss.takes_classes() {
        return Err(refuse(format!("it is for regression, and not for the {loss} loss")));
    }
    if feature >= data.features() {
        let features = data.features();
        return Err(refuse(format!(
            "feature {feature} (counting from 0) is past the {features} features"
        )));
    }
    if data.schema.imputed_features().any(|imputed| imputed == feature) {
        return Err(refuse(
            "its column has missing values; --skip-missing leaves such rows out".into(),
        ));
    }
    let offsets = data.take_feature(feature)?;
    let sizes = data.row_indices.iter().map(|&row| offsets[row as usize].abs());
    let largest = data.ranks().max_scalar(sizes.fold(0.0, f64::max))?;
    if loss.has_log_link() && largest > MAX_LOG_OFFSET {
        return Err(refuse(format!(
            "it reaches {largest}, and under the {loss} loss must be a logarithm, such as that of the exposure"
        )));
    }
    Ok(offsets.into())
}
