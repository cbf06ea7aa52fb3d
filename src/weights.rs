//! A network's weights in host memory.

use std::borrow::Cow;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use rand::RngExt;

use crate::data::{Compression, Offsets, SeedPurpose, seeded_rng};
use crate::storage::RunIdentity;
use crate::{Error, Result};

/// The weights and biases of a stack of fully connected layers, laid out as PyTorch's `nn.Linear`
/// has them.
#[derive(Clone, PartialEq)]
pub struct Weights {
    /// The layers, which map the features minus their offsets to the targets minus their offsets.
    pub(crate) layers: Vec<Layer>,
    pub(crate) offsets: ModelOffsets,
    /// The compression that is applied to the features before their offsets are subtracted.
    pub(crate) compression: Compression,
    /// Each layer's bias for features and targets without offsets, rounded to `f32`. It is empty if there are no
    /// offsets.
    raw_biases: Vec<Array1<f32>>,
}

/// The offsets of a model's inputs and outputs. Ordinary data gives it none.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct ModelOffsets {
    pub features: Offsets,
    pub targets: Offsets,
}

impl ModelOffsets {
    pub fn is_empty(&self) -> bool {
        self.features.is_empty() && self.targets.is_empty()
    }

    /// Adjusts the `biases` of `layers`, which assume these offsets, so that the layers compute the same function with
    /// the offsets `to`.
    pub fn rebase_biases(&self, to: &Self, layers: &[Layer], biases: &mut [Array1<f64>]) {
        for (column, change) in to.features.minus(&self.features).iter() {
            biases[0].zip_mut_with(&layers[0].weight.column(column), |bias, &weight| {
                *bias += f64::from(weight) * change
            });
        }
        let last = &mut biases[layers.len() - 1];
        to.targets.minus(&self.targets).iter().for_each(|(output, change)| last[output] -= change);
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Layer {
    /// The shape is [units, inputs].
    pub weight: Array2<f32>,
    pub bias: Array1<f32>,
}

impl Weights {
    /// Takes each layer's weight, of shape [units, inputs], and bias.
    pub fn new(layers: impl IntoIterator<Item = (Array2<f32>, Array1<f32>)>) -> Result<Self> {
        let layers: Vec<_> =
            layers.into_iter().map(|(weight, bias)| Layer { weight, bias }).collect();
        let mut inputs = layers.first().map(|first| first.weight.ncols());
        for (index, Layer { weight, bias }) in layers.iter().enumerate() {
            if weight.is_empty() || Some(weight.dim()) != inputs.map(|inputs| (bias.len(), inputs))
            {
                return Err(Error::Shape(format!(
                    "layer {index} has a weight of shape {:?}, with {} biases and {} inputs",
                    weight.shape(),
                    bias.len(),
                    inputs.unwrap_or_default()
                )));
            }
            if !weight.iter().chain(bias).all(|value| value.is_finite()) {
                return Err(Error::Data(format!("layer {index} holds a value that is not finite")));
            }
            inputs = Some(bias.len());
        }
        inputs
            .map(|_| Self::with_offsets(layers, ModelOffsets::default()))
            .ok_or_else(|| Error::Shape("there are no layers".into()))
    }

    /// Takes layers that assume these `offsets`, without checking them.
    pub(crate) fn with_offsets(layers: Vec<Layer>, offsets: ModelOffsets) -> Self {
        let mut weights =
            Self { layers, offsets, compression: Compression::default(), raw_biases: Vec::new() };
        if !weights.offsets.is_empty() {
            weights.raw_biases =
                weights.biases_f64().iter().map(|bias| bias.mapv(|b| b as f32)).collect();
        }
        weights
    }

    /// Each layer's weight and bias.
    pub fn layers(
        &self,
    ) -> impl ExactSizeIterator<Item = (ArrayView2<'_, f32>, ArrayView1<'_, f32>)> {
        let bias = |at: usize| self.raw_biases.get(at).unwrap_or(&self.layers[at].bias).view();
        self.layers.iter().enumerate().map(move |(at, layer)| (layer.weight.view(), bias(at)))
    }

    /// Each layer's bias in full precision. Where features or targets lie far from zero, as timestamps do, it has more
    /// digits than the `f32` of [`layers`](Self::layers).
    pub fn biases_f64(&self) -> Vec<Array1<f64>> {
        self.biases_at(&ModelOffsets::default())
    }

    /// Each layer's bias for the same function with other `offsets`.
    fn biases_at(&self, offsets: &ModelOffsets) -> Vec<Array1<f64>> {
        let mut biases = Vec::from_iter(self.layers.iter().map(|layer| layer.bias.mapv(f64::from)));
        self.offsets.rebase_biases(offsets, &self.layers, &mut biases);
        biases
    }

    /// Weights that compute the same function with other `offsets`.
    pub(crate) fn rebased(&self, offsets: &ModelOffsets) -> Cow<'_, Self> {
        if *offsets == self.offsets {
            return Cow::Borrowed(self);
        }
        let layer = |(layer, bias): (&Layer, Array1<f64>)| Layer {
            weight: layer.weight.clone(),
            bias: bias.mapv(|b| b as f32),
        };
        Cow::Owned(Self::with_offsets(
            self.layers.iter().zip(self.biases_at(offsets)).map(layer).collect(),
            offsets.clone(),
        ))
    }

    /// The number of features, then each layer's units.
    pub fn widths(&self) -> Vec<usize> {
        let units = self.layers.iter().map(|layer| layer.bias.len());
        [self.layers[0].weight.ncols()].into_iter().chain(units).collect()
    }

    /// Fails unless these starting weights have the `expected` widths. The error names a tensor as a model file does,
    /// where a network's tensors `are_numbered` and a linear model's are not.
    pub(crate) fn check_widths(&self, expected: &[usize], are_numbered: bool) -> Result<()> {
        let layers = self.layers.len();
        let needed = expected.len() - 1;
        if layers != needed {
            return Err(Error::Shape(format!(
                "the starting model has {layers} layers, and this one {needed}"
            )));
        }
        for (index, layer) in self.layers.iter().enumerate() {
            let given = layer.weight.shape();
            let needed = [expected[index + 1], expected[index]];
            if given != needed {
                let prefix = if are_numbered { format!("{}.", 2 * index) } else { String::new() };
                return Err(Error::Shape(format!(
                    "the starting model's tensor {prefix}weight has shape {given:?}, and the data needs {needed:?}"
                )));
            }
        }
        Ok(())
    }

    /// Draws weights and biases uniformly from ±1/√inputs, as PyTorch does.
    pub(crate) fn random(widths: &[usize], seed: u64) -> Self {
        let mut rng = seeded_rng(seed, SeedPurpose::Weights);
        let layer = |(&inputs, &units): (&usize, &usize)| {
            let bound = (inputs as f32).sqrt().recip();
            let mut draw = || bound * (2.0 * rng.random::<f32>() - 1.0);
            let weight = Array2::from_shape_simple_fn((units, inputs), &mut draw);
            Layer { weight, bias: Array1::from_shape_simple_fn(units, draw) }
        };
        Self::with_offsets(
            widths.iter().zip(&widths[1..]).map(layer).collect(),
            ModelOffsets::default(),
        )
    }

    pub(crate) fn identify_as_start(&self, identity: &mut RunIdentity) {
        identity.add_digest("starting weights", |digest| {
            for (weight, bias) in self.layers() {
                digest.update(&Vec::from_iter(weight.iter().chain(bias).copied()));
            }
        });
    }

    pub(crate) fn is_finite(&self) -> bool {
        let and_finite = |all: bool, value: &f32| all & value.is_finite();
        self.layers().all(|(weight, bias)| weight.fold(bias.fold(true, and_finite), and_finite))
    }
}

impl std::fmt::Debug for Weights {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Weights").field("widths", &self.widths()).finish_non_exhaustive()
    }
}
