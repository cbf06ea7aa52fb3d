//! A network's weights in host memory.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use rand::RngExt;

use crate::data::{Draw, generator};
use crate::storage::Identity;
use crate::{Error, Result};

/// The weights and biases of a stack of fully connected layers, laid out as PyTorch's `nn.Linear`
/// has them.
#[derive(Clone, PartialEq)]
pub struct Weights {
    pub(crate) layers: Vec<Layer>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Layer {
    /// Units by inputs.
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
        inputs.map(|_| Self { layers }).ok_or_else(|| Error::Shape("there are no layers".into()))
    }

    /// Each layer's weight and bias.
    pub fn layers(
        &self,
    ) -> impl ExactSizeIterator<Item = (ArrayView2<'_, f32>, ArrayView1<'_, f32>)> {
        self.layers.iter().map(|layer| (layer.weight.view(), layer.bias.view()))
    }

    /// The number of features, then each layer's units.
    pub fn widths(&self) -> Vec<usize> {
        let units = self.layers.iter().map(|layer| layer.bias.len());
        [self.layers[0].weight.ncols()].into_iter().chain(units).collect()
    }

    /// Uniform in ±1/√inputs, as PyTorch draws them.
    pub(crate) fn random(widths: &[usize], seed: u64) -> Self {
        let mut random = generator(seed, Draw::Weights);
        let layer = |pair: &[usize]| {
            let bound = (pair[0] as f32).sqrt().recip();
            let mut draw = || bound * (2.0 * random.random::<f32>() - 1.0);
            let weight = Array2::from_shape_simple_fn((pair[1], pair[0]), &mut draw);
            Layer { weight, bias: Array1::from_shape_simple_fn(pair[1], draw) }
        };
        Self { layers: widths.windows(2).map(layer).collect() }
    }

    pub(crate) fn identify_as_start(&self, identity: &mut Identity) {
        identity.digest("starting weights", |digest| {
            for Layer { weight, bias } in &self.layers {
                digest.list(&Vec::from_iter(weight.iter().chain(bias).copied()));
            }
        });
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.layers.iter().all(|l| l.weight.iter().chain(&l.bias).all(|value| value.is_finite()))
    }
}

impl std::fmt::Debug for Weights {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Weights").field("widths", &self.widths()).finish_non_exhaustive()
    }
}
