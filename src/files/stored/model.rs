//! A model as a file that PyTorch's `nn.Sequential` or `nn.Linear` loads.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use crate::data::{Labels, Schema};
use crate::storage::{Archive, Tensor};
use crate::{Activation, Loss, Model, Result, Weights};

const NETWORK: &str = "mlp";
const LINEAR: &str = "linear";

impl Model {
    /// Saves the model as safetensors. A network has the names of PyTorch's `nn.Sequential`:
    /// `0.weight`, `0.bias`, `2.weight` and so on. A linear model has `weight` and `bias`. An earlier
    /// file is replaced only by a whole one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let activations: Vec<_> = self.activations.iter().map(Activation::to_string).collect();
        let mut archive = Archive::new(path.as_ref(), if self.linear { LINEAR } else { NETWORK });
        archive.set("activations", json!(activations));
        archive.set("loss", self.loss);
        archive.set("labels", json!(self.labels()));
        archive.set("schema", json!(*self.schema));
        for (index, (weight, bias)) in self.weights.layers().enumerate() {
            let layer = if self.linear { String::new() } else { format!("{}.", 2 * index) };
            for (part, values) in [("weight", weight.into_dyn()), ("bias", bias.into_dyn())] {
                archive.tensors.insert(format!("{layer}{part}"), Tensor::Single(values.into()));
            }
        }
        archive.save()
    }

    /// Opens a model that [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_model(Archive::open(path.as_ref())?)
    }
}

impl Weights {
    /// Reads the `N.weight` and `N.bias` tensors, F32 or F64, of a safetensors file: a saved
    /// [`Model`], or the `state_dict` of an `nn.Sequential` of linear layers and activations.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let mut archive = Archive::open(path.as_ref())?;
        match archive.is_ours() {
            true => read_model(archive).map(|model| model.weights),
            false => read_weights(&mut archive),
        }
    }
}

fn read_model(mut archive: Archive<'_>) -> Result<Model> {
    let linear = archive.expect(&[NETWORK, LINEAR])? == LINEAR;
    let weights = if linear {
        read_layers(&mut archive, [String::new()])
    } else {
        read_weights(&mut archive)
    }?;
    let names: Vec<String> = archive.json("activations")?;
    let activations: Result<Vec<Activation>> = names.iter().map(|name| name.parse()).collect();
    let model = Model {
        activations: activations.map_err(|cause| archive.fault(cause))?,
        loss: archive.text("loss")?.parse().map_err(|cause| archive.fault(cause))?,
        labels: archive.json::<Option<Labels>>("labels")?.map(Arc::new),
        schema: Arc::new(archive.json::<Schema>("schema")?),
        weights,
        linear,
    };
    let widths = model.weights.widths();
    let classes = match (model.loss, widths[widths.len() - 1]) {
        (Loss::Softmax, outputs @ 2..) => Some(Some(outputs)),
        (Loss::Square | Loss::Huber, _) => Some(None),
        (loss, 1) if linear && loss != Loss::Softmax => Some(Some(2)),
        _ => None,
    };
    let agrees = model.activations.len() + 2 == widths.len()
        && Some(model.labels().map(<[String]>::len)) == classes
        && model.schema.is_consistent(widths[0]);
    agrees.then_some(model).ok_or_else(|| archive.fault("its metadata does not match its layers"))
}

fn read_weights(archive: &mut Archive<'_>) -> Result<Weights> {
    let index = |name: &String| name.strip_suffix(".weight")?.parse().ok();
    let mut indices: Vec<usize> = archive.tensors.keys().filter_map(index).collect();
    indices.sort_unstable();
    if indices.is_empty() {
        return Err(archive.fault("it has no F32 or F64 tensor named like 0.weight"));
    }
    if let Some(pair) = indices.windows(2).find(|pair| pair[1] - pair[0] == 1) {
        let why = format!("layers {} and {} have no activation between them", pair[0], pair[1]);
        return Err(archive.fault(why));
    }
    read_layers(archive, indices.into_iter().map(|index| format!("{index}.")))
}

fn read_layers(
    archive: &mut Archive<'_>,
    prefixes: impl IntoIterator<Item = String>,
) -> Result<Weights> {
    let mut layers = Vec::new();
    for prefix in prefixes {
        let mut take = |part: &str| {
            archive.tensors.remove(&format!("{prefix}{part}")).map(Tensor::into_single)
        };
        let weight = take("weight").and_then(|weight| weight.into_dimensionality().ok());
        let bias = take("bias").and_then(|bias| bias.into_dimensionality().ok());
        let other =
            || archive.fault(format!("{prefix}weight is not that of a linear layer with a bias"));
        layers.push(weight.zip(bias).ok_or_else(other)?);
    }
    Weights::new(layers).map_err(|cause| archive.fault(cause))
}
