//! A trained model.

use std::sync::Arc;

use super::{Predictions, Training};
use crate::data::{LabelEncoder, Labels, Offsets, Schema, Targets};
use crate::loss::{LinearLoss, Loss, Predicts};
use crate::nn::{Activation, Architecture, InputLayer, Layout};
use crate::weights::Weights;
use crate::{Dataset, Device, Error, Features, Result};

/// A trained network or linear model, in host memory. It takes raw features and runs on any device.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) weights: Weights,
    pub(crate) activations: Vec<Activation>,
    pub(crate) output_activation: Option<Activation>,
    /// The encodings, whose features the weights take.
    pub(crate) input_layer: Option<Arc<InputLayer>>,
    /// Whether it solves a [`Problem`](crate::Problem), and so has one layer.
    pub(crate) linear: bool,
    pub(crate) loss: Loss,
    pub(crate) labels: Option<Arc<Labels>>,
    pub(crate) schema: Arc<Schema>,
    pub(crate) training: Arc<Training>,
}

impl Model {
    /// A network of these weights, such as PyTorch's from [`Weights::load`], with one activation for all hidden layers
    /// or one each. If the loss takes classes, they are numbered from 0.
    pub fn from_weights(weights: Weights, activations: &[Activation], loss: Loss) -> Result<Self> {
        let widths = weights.widths();
        let activations = Activation::for_layers(activations, widths.len() - 2)?;
        let outputs = widths[widths.len() - 1];
        let unsuited = || {
            Error::setting("loss", format!("{loss} does not suit a network of {outputs} outputs"))
        };
        let classes = loss.classes_for(outputs).ok_or_else(unsuited)?;
        let labels = loss.takes_classes().then(|| {
            let mut encoder = LabelEncoder::default();
            (0..classes).for_each(|class| encoder.push(&class.to_string()));
            Arc::new(encoder.finish().0)
        });
        Ok(Self {
            weights,
            activations,
            output_activation: None,
            input_layer: None,
            linear: false,
            loss,
            labels,
            schema: Arc::default(),
            training: Arc::default(),
        })
    }

    /// A linear model of one layer of these weights. If the loss takes classes, they are numbered from 0.
    pub fn linear(weights: Weights, loss: Loss) -> Result<Self> {
        match weights.layers.len() {
            1 => {
                Ok(Self { linear: true, ..Self::from_weights(weights, &[Activation::Relu], loss)? })
            }
            layers => Err(Error::Shape(format!("a linear model has one layer, not {layers}"))),
        }
    }

    /// The weights, with standardisation folded in. If the model has [`encodings`](Self::encodings), they take those features.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// Each hidden layer's activation.
    pub fn activations(&self) -> &[Activation] {
        &self.activations
    }

    /// The activation of the last layer, if it has one.
    pub fn output_activation(&self) -> Option<Activation> {
        self.output_activation
    }

    /// The number of features in a row that it predicts from.
    pub fn features(&self) -> usize {
        self.input_layer
            .as_ref()
            .map_or(self.weights.layers[0].weight.ncols(), |layer| layer.inputs())
    }

    /// The offsets of the features that must be read at full precision.
    pub(crate) fn feature_offsets(&self) -> &Offsets {
        self.input_layer.as_ref().map_or(&self.weights.offsets.features, |layer| &layer.offsets)
    }

    /// The values of its grids' entries.
    pub(crate) fn grid_entries(&self) -> &[f32] {
        self.input_layer.as_ref().map_or(&[], |layer| &layer.entries)
    }

    /// Its shape on a device, for inputs that any encoding's standardizer has been applied to.
    pub(crate) fn architecture(&self, device: &Device) -> Result<Architecture> {
        Ok(Architecture {
            layout: Layout::new(device, &self.weights.widths())?,
            activations: self.activations.clone(),
            output_activation: self.output_activation,
            encoding: self.input_layer.as_ref().map(|layer| Arc::new(layer.terms(true))),
            frozen_layers: 0,
            dropout: 0.0,
        })
    }

    /// Takes trained `weights`, and the values of its grids' `entries`.
    pub(crate) fn set_parameters(&mut self, weights: Weights, entries: &[f32]) {
        self.weights = weights;
        self.input_layer
            .iter_mut()
            .for_each(|layer| Arc::make_mut(layer).entries.copy_from_slice(entries));
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.weights.is_finite() && self.grid_entries().iter().all(|value| value.is_finite())
    }

    /// The loss it was trained with.
    pub fn loss(&self) -> Loss {
        self.loss
    }

    /// The label of each class, or `None` for a regression model.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_ref().map(|labels| labels.names())
    }

    /// Runs the model on each row of `features`.
    pub fn predict(&self, device: &Device, features: impl Into<Features>) -> Result<Predictions> {
        let features = features.into();
        features.check_finite("feature")?;
        let rows: Vec<u32> = (0..features.rows()).map(|row| row as u32).collect();
        self.predict_rows(device, features.matrix, &features.exact_columns, Offsets::NONE, &rows)
    }

    /// The fraction of rows whose class is predicted. Rows count equally, and a label that the model
    /// does not know counts as a miss. Of a multi-label model, it is the mean over the labels.
    pub fn accuracy(&self, device: &Device, data: &Dataset) -> Result<f64> {
        if self.loss == Loss::MultiLabel {
            return self.metrics(device, data).map(|metrics| metrics.accuracy.unwrap_or_default());
        }
        let (Some(known), Targets::Classes { labels, class_ids }) = (&self.labels, &data.targets)
        else {
            return Err(Error::Data("accuracy needs a model and data with classes".into()));
        };
        let classes = Self::match_classes(known, labels);
        let predicted = self.predict_dataset(device, data)?.classes();
        let truth = data.row_indices.iter().map(|&row| classes[class_ids[row as usize] as usize]);
        let hits = truth.zip(predicted).filter(|&(truth, class)| truth == Some(class)).count();
        Ok(data.ranks().sum_scalar(hits as f64)? / data.rows() as f64)
    }

    /// For each of the data's `labels`, its class among the model's `known` labels. Warns of one that has none.
    pub(super) fn match_classes(known: &Labels, labels: &Labels) -> Vec<Option<usize>> {
        let classes = known.match_classes(labels);
        if let Some(class) = classes.iter().position(Option::is_none) {
            let label = &labels.names()[class];
            log::warn!("the model has no class {label:?}, so rows with that label count as misses");
        }
        classes
    }

    /// The root of the mean squared error over all rows and outputs. Rows count equally.
    pub fn rmse(&self, device: &Device, data: &Dataset) -> Result<f64> {
        let squares = self.mean_squared_errors(device, data)?;
        Ok((squares.iter().sum::<f64>() / squares.len() as f64).sqrt())
    }

    pub(super) fn mean_squared_errors(&self, device: &Device, data: &Dataset) -> Result<Vec<f64>> {
        let (Predicts::Values, Targets::Values(values)) =
            (self.loss.spec().predicts, &data.targets)
        else {
            return Err(Error::Data("RMSE needs a model and data with values".into()));
        };
        let predictions = self.predict_dataset(device, data)?;
        let scores = predictions.scores_f64();
        let targets = self.check_target_count(values.ncols())?;
        let mut squares = vec![0.0; targets];
        for (scores, &row) in scores.outer_iter().zip(data.row_indices.iter()) {
            let errors = scores.into_iter().zip(values.row(row as usize)).map(|(z, y)| z - y);
            squares
                .iter_mut()
                .zip(errors)
                .for_each(|(sum, error)| *sum += error * error / data.rows() as f64);
        }
        data.ranks().sum_f64(&mut squares).map(|()| squares)
    }

    pub(super) fn check_target_count(&self, targets: usize) -> Result<usize> {
        match self.outputs() {
            outputs if outputs == targets => Ok(targets),
            outputs => Err(Error::Shape(format!(
                "the model has {outputs} outputs, and the data {targets} targets"
            ))),
        }
    }

    pub(crate) fn outputs(&self) -> usize {
        self.weights.layers.last().map_or(0, |layer| layer.bias.len())
    }

    /// The weighted mean of a regression model's loss, in the targets' own units.
    pub(crate) fn regression_loss(&self, device: &Device, data: &Dataset) -> Result<f64> {
        let Targets::Values(values) = &data.targets else { unreachable!("a regression set") };
        let predictions = self.predict_dataset(device, data)?;
        let mut total = 0.0;
        for (scores, &row) in predictions.scores_f64().outer_iter().zip(data.row_indices.iter()) {
            let pairs = scores.into_iter().zip(values.row(row as usize));
            let losses = pairs.map(|(&z, &y)| LinearLoss::from(self.loss).of_score(z, y));
            total += f64::from(data.weight(row)) * losses.sum::<f64>();
        }
        Ok(data.ranks().sum_scalar(total)? / (data.mean_weight()? * data.rows() as f64))
    }
}
