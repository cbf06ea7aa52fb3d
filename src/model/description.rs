//! What a model can tell of itself: how it was trained, and its coefficients by name.

use serde::{Deserialize, Serialize};

use super::Model;
use crate::data::Column;
use crate::storage::RunIdentity;

/// How a model was trained. The serialised form is part of the model file's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Training {
    /// The run's settings, and its results.
    pub facts: RunIdentity,
    /// What each feature was divided by, if a linear model's were standardised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deviations: Vec<f64>,
    /// A linear model's quantile, or Huber's δ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss_parameter: Option<f64>,
    /// The feature whose weight was fixed at 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<usize>,
}

/// One weight of a linear model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Coefficient {
    /// The feature's name, as [`Model::feature_names`] gives it.
    pub name: String,
    /// Under the softmax, the class whose score it adds to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// The weight on the feature in its own units.
    pub value: f32,
    /// The weight on one standard deviation of the feature, if the features were
    /// [standardised](crate::Problem::standardize).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standardized: Option<f32>,
}

impl Model {
    /// Whether it solves a [`Problem`](crate::Problem), and is not a network.
    pub fn is_linear(&self) -> bool {
        self.linear
    }

    /// How each column of its training table was encoded. It is empty for other data.
    pub fn columns(&self) -> Vec<Column> {
        self.schema.describe()
    }

    /// A name for each feature that it takes: `age`, `sex=Male` and `age is missing` from a table, and otherwise
    /// `feature 1` and so on.
    pub fn feature_names(&self) -> Vec<String> {
        self.schema.encoded_feature_names(self.features())
    }

    /// A line for people to read on each of its [input encodings](crate::InputEncoding).
    pub fn encodings(&self) -> Vec<String> {
        self.input_layer.as_ref().map_or(Vec::new(), |layer| layer.describe(&self.feature_names()))
    }

    /// The settings and results of the run that trained it, as names and values for people to read. A model that was
    /// saved without them has none.
    pub fn training(&self) -> impl Iterator<Item = (&str, &str)> {
        self.training.facts.entries()
    }

    /// A linear model's weights, up to `limit` of them, largest first. If the features were standardised, the
    /// standardised weights set the order. A network has none.
    pub fn coefficients(&self, limit: usize) -> Vec<Coefficient> {
        if !self.linear {
            return Vec::new();
        }
        let weights = &self.weights.layers[0].weight;
        let standardized = |(class, feature): (usize, usize)| {
            let deviation = self.training.deviations.get(feature)?;
            Some((f64::from(weights[(class, feature)]) * deviation) as f32)
        };
        let size = |index| standardized(index).unwrap_or(weights[index]).abs();
        let mut order = Vec::from_iter(weights.indexed_iter().map(|(index, _)| index));
        order.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        let names = self.feature_names();
        let labels = self.labels().filter(|_| weights.nrows() > 1);
        let coefficient = |index @ (class, feature): (usize, usize)| Coefficient {
            name: names[feature].clone(),
            class: labels.map(|labels| labels[class].clone()),
            value: weights[index],
            standardized: standardized(index),
        };
        order.into_iter().take(limit).map(coefficient).collect()
    }
}
