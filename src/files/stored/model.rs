//! A model as a file that PyTorch's `nn.Sequential` or `nn.Linear` loads.

use std::path::Path;
use std::sync::Arc;

use ndarray::Array1;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::data::{Labels, Schema};
use crate::nn::InputLayer;
use crate::storage::{Archive, Tensor};
use crate::weights::{Layer, ModelOffsets};
use crate::{Activation, Model, Result, Weights};

const NETWORK: &str = "mlp";
const LINEAR: &str = "linear";
const OFFSETS: &str = "offsets";
const COMPRESSION: &str = "compression";
const TRAINING: &str = "training";
const OUTPUT_ACTIVATION: &str = "output_activation";
const ENCODING: &str = "encoding";
/// The tensor of the grids' entries.
const GRID: &str = "grid";
/// What errors call a model that is in no file.
const BYTES_NAME: &str = "the model";

/// The metadata of a model with offsets. Its tensors are for raw values, with biases in `f64`.
#[derive(Serialize, Deserialize)]
struct SavedOffsets {
    #[serde(flatten)]
    offsets: ModelOffsets,
    /// For each layer: the rounding error of converting its bias to raw values and back, so that loading is exact.
    remainders: Vec<Vec<f64>>,
}

impl SavedOffsets {
    fn new(weights: &Weights) -> Self {
        let mut round_trip = weights.biases_f64();
        ModelOffsets::default().rebase_biases(&weights.offsets, &weights.layers, &mut round_trip);
        let remainder = |(layer, round_trip): (&Layer, Array1<f64>)| {
            (layer.bias.mapv(f64::from) - round_trip).to_vec()
        };
        Self {
            offsets: weights.offsets.clone(),
            remainders: weights.layers.iter().zip(round_trip).map(remainder).collect(),
        }
    }

    /// Converts `raw` weights, with their `biases` in `f64`, back to the offsets. Returns `None` if they do not match.
    fn restore(self, raw: Weights, mut biases: Vec<Array1<f64>>) -> Option<Weights> {
        let Self { offsets, remainders } = self;
        let widths = raw.widths();
        let fits = offsets.features.is_consistent(widths[0])
            && offsets.targets.is_consistent(widths[widths.len() - 1])
            && remainders.iter().map(Vec::len).eq(widths[1..].iter().copied());
        let mut layers = fits.then_some(raw.layers)?;
        ModelOffsets::default().rebase_biases(&offsets, &layers, &mut biases);
        for (layer, (bias, remainder)) in layers.iter_mut().zip(biases.into_iter().zip(remainders))
        {
            layer.bias = (bias + Array1::from(remainder)).mapv(|bias| bias as f32);
        }
        Some(Weights::with_offsets(layers, offsets)).filter(Weights::is_finite)
    }
}

impl Model {
    /// Saves the model as safetensors. A network has the names of PyTorch's `nn.Sequential`:
    /// `0.weight`, `0.bias`, `2.weight` and so on. A linear model has `weight` and `bias`. All are `F32`,
    /// but for the biases of a model whose data lies far from zero, which are `F64`. Hash grids add `grid`. An earlier file is replaced
    /// only by a whole one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.archive(path.as_ref()).save()
    }

    /// The contents of the file that [`save`](Self::save) would write.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.archive(Path::new(BYTES_NAME)).into_bytes()
    }

    /// Opens a model that [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_model(Archive::open(path.as_ref())?)
    }

    /// As [`load`](Self::load), from the file's contents.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        read_model(Archive::from_bytes(Path::new(BYTES_NAME), bytes)?)
    }

    fn archive<'a>(&'a self, path: &'a Path) -> Archive<'a> {
        let activations: Vec<_> = self.activations.iter().map(Activation::to_string).collect();
        let mut archive = Archive::new(path, if self.linear { LINEAR } else { NETWORK });
        archive.set_metadata("activations", json!(activations));
        archive.set_metadata("loss", self.loss);
        archive.set_metadata("labels", json!(self.labels()));
        archive.set_metadata("schema", json!(*self.schema));
        if self.training().next().is_some() {
            archive.set_metadata(TRAINING, json!(*self.training));
        }
        if !self.weights.compression.is_empty() {
            archive.set_metadata(COMPRESSION, json!(self.weights.compression));
        }
        if let Some(activation) = self.output_activation {
            archive.set_metadata(OUTPUT_ACTIVATION, activation);
        }
        if let Some(layer) = &self.input_layer {
            archive.set_metadata(ENCODING, json!(**layer));
        }
        if let entries @ [_, ..] = self.grid_entries() {
            archive.tensors.insert(
                GRID.into(),
                Tensor::F32(ndarray::aview2(entries.as_chunks::<2>().0).into_dyn().into()),
            );
        }
        let has_offsets = !self.weights.offsets.is_empty();
        if has_offsets {
            archive.set_metadata(OFFSETS, json!(SavedOffsets::new(&self.weights)));
        }
        for (index, ((weight, bias), bias_f64)) in
            self.weights.layers().zip(self.weights.biases_f64()).enumerate()
        {
            let prefix = if self.linear { String::new() } else { format!("{}.", 2 * index) };
            let bias = match has_offsets {
                true => Tensor::F64(bias_f64.into_dyn().into()),
                false => Tensor::F32(bias.into_dyn().into()),
            };
            archive
                .tensors
                .insert(format!("{prefix}weight"), Tensor::F32(weight.into_dyn().into()));
            archive.tensors.insert(format!("{prefix}bias"), bias);
        }
        archive
    }
}

impl Weights {
    /// Reads the `N.weight` and `N.bias` tensors, F32 or F64, of a safetensors file: a saved
    /// [`Model`], or the `state_dict` of an `nn.Sequential` of linear layers and activations, or of one
    /// `nn.Linear`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let mut archive = Archive::open(path.as_ref())?;
        match archive.is_from_gradwell() {
            true => read_model(archive).map(|model| model.weights),
            false => read_weights(&mut archive),
        }
    }
}

fn read_model(mut archive: Archive<'_>) -> Result<Model> {
    let linear = archive.validate(&[NETWORK, LINEAR])? == LINEAR;
    let mut weights = if linear {
        read_layers(&mut archive, [String::new()])
    } else {
        read_weights(&mut archive)
    }?;
    if archive.metadata.contains_key(COMPRESSION) {
        weights.compression = archive.metadata_json(COMPRESSION)?;
    }
    let names: Vec<String> = archive.metadata_json("activations")?;
    let activations: Result<Vec<Activation>> = names.iter().map(|name| name.parse()).collect();
    let input_layer = read_input_layer(&mut archive)?;
    let output_activation =
        archive.metadata.get(OUTPUT_ACTIVATION).map(|name| name.parse()).transpose();
    let model = Model {
        output_activation: output_activation.map_err(|cause| archive.error(cause))?,
        input_layer,
        activations: activations.map_err(|cause| archive.error(cause))?,
        loss: archive.metadata_text("loss")?.parse().map_err(|cause| archive.error(cause))?,
        labels: archive.metadata_json::<Option<Labels>>("labels")?.map(Arc::new),
        schema: Arc::new(archive.metadata_json::<Schema>("schema")?),
        training: match archive.metadata.contains_key(TRAINING) {
            true => Arc::new(archive.metadata_json(TRAINING)?),
            false => Arc::default(),
        },
        weights,
        linear,
    };
    let widths = model.weights.widths();
    let classes = model.loss.classes_for(widths[widths.len() - 1]);
    let is_consistent = model.activations.len() + 2 == widths.len()
        && Some(model.labels().map_or(0, <[String]>::len)) == classes
        && model.input_layer.as_ref().is_none_or(|layer| {
            !linear
                && layer.is_consistent()
                && layer.features() == widths[0]
                && model.weights.offsets.features.is_empty()
        })
        && (!linear || model.output_activation.is_none())
        && model.weights.compression.is_consistent(model.features())
        && model.schema.is_consistent(model.features());
    is_consistent
        .then_some(model)
        .ok_or_else(|| archive.error("its metadata does not match its layers"))
}

fn read_input_layer(archive: &mut Archive<'_>) -> Result<Option<Arc<InputLayer>>> {
    if !archive.metadata.contains_key(ENCODING) {
        return Ok(None);
    }
    let mut layer: InputLayer = archive.metadata_json(ENCODING)?;
    layer.entries = archive
        .tensors
        .remove(GRID)
        .map_or(Vec::new(), |grid| grid.into_f32().into_iter().collect());
    Ok(Some(Arc::new(layer)))
}

fn read_weights(archive: &mut Archive<'_>) -> Result<Weights> {
    let index = |name: &String| name.strip_suffix(".weight")?.parse().ok();
    let mut indices: Vec<usize> = archive.tensors.keys().filter_map(index).collect();
    indices.sort_unstable();
    if indices.is_empty() && !archive.is_from_gradwell() && archive.tensors.contains_key("weight") {
        return read_layers(archive, [String::new()]);
    }
    if indices.is_empty() {
        return Err(archive.error("it has no F32 or F64 tensor named like 0.weight"));
    }
    if let Some(pair) = indices.windows(2).find(|pair| pair[1] - pair[0] == 1) {
        let reason = format!("layers {} and {} have no activation between them", pair[0], pair[1]);
        return Err(archive.error(reason));
    }
    read_layers(archive, indices.into_iter().map(|index| format!("{index}.")))
}

fn read_layers(
    archive: &mut Archive<'_>,
    prefixes: impl IntoIterator<Item = String>,
) -> Result<Weights> {
    let (mut layers, mut biases) = (Vec::new(), Vec::new());
    for prefix in prefixes {
        let mut take = |part: &str| archive.tensors.remove(&format!("{prefix}{part}"));
        let weight = take("weight").and_then(|weight| weight.into_f32().into_dimensionality().ok());
        let bias = take("bias").and_then(|bias| bias.into_f64().into_dimensionality().ok());
        let not_linear =
            || archive.error(format!("{prefix}weight is not that of a linear layer with a bias"));
        let (weight, bias): (_, Array1<f64>) = weight.zip(bias).ok_or_else(not_linear)?;
        layers.push((weight, bias.mapv(|bias| bias as f32)));
        biases.push(bias);
    }
    let raw = Weights::new(layers).map_err(|cause| archive.error(cause))?;
    if !(archive.is_from_gradwell() && archive.metadata.contains_key(OFFSETS)) {
        return Ok(raw);
    }
    let restored = archive.metadata_json::<SavedOffsets>(OFFSETS)?.restore(raw, biases);
    restored.ok_or_else(|| archive.error("its offsets do not match its layers"))
}
