//! Data sets and features, from typed arrays or a file's bytes.

use gradwell::diagnostics::check_assumed_classes;
use gradwell::files::Reader;
use gradwell::ndarray::Array2;
use gradwell::{Dataset, Features, Loss, Model};
use js_sys::{Float32Array, Float64Array};
use wasm_bindgen::prelude::*;

use crate::failure::{Failure, Result};
use crate::host::Job;
use crate::output::to_js;

#[wasm_bindgen]
extern "C" {
    /// The package has checked the types and the lengths.
    pub type Data;
    #[wasm_bindgen(method, getter)]
    fn form(this: &Data) -> String;

    #[wasm_bindgen(method, getter)]
    fn values(this: &Data) -> JsValue;
    #[wasm_bindgen(method, getter)]
    fn columns(this: &Data) -> usize;
    #[wasm_bindgen(method, getter, js_name = rowStarts)]
    fn row_starts(this: &Data) -> Option<Vec<usize>>;
    #[wasm_bindgen(method, getter)]
    fn indices(this: &Data) -> Vec<u32>;
    #[wasm_bindgen(method, getter)]
    fn labels(this: &Data) -> Option<Vec<String>>;
    #[wasm_bindgen(method, getter)]
    fn targets(this: &Data) -> Vec<f64>;
    #[wasm_bindgen(method, getter)]
    fn outputs(this: &Data) -> usize;
    #[wasm_bindgen(method, getter)]
    fn weights(this: &Data) -> Option<Vec<f32>>;

    #[wasm_bindgen(method, getter)]
    fn name(this: &Data) -> String;
    #[wasm_bindgen(method, getter)]
    fn bytes(this: &Data) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn label(this: &Data) -> Vec<String>;
    #[wasm_bindgen(method, getter)]
    fn drop(this: &Data) -> Vec<String>;
    #[wasm_bindgen(method, getter)]
    fn categorical(this: &Data) -> Vec<String>;
    #[wasm_bindgen(method, getter)]
    fn weight(this: &Data) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn header(this: &Data) -> Option<bool>;
    #[wasm_bindgen(method, getter, js_name = skipMissing)]
    fn skip_missing(this: &Data) -> bool;
}

/// The rows that a job trains on, and any that it is scored on.
pub struct Split {
    pub training: Dataset,
    pub test: Option<Dataset>,
}

impl Split {
    /// With no `loss`, the labels must clearly be classes. `holdout` is the fraction of the rows to test on.
    pub fn read(
        job: &Job,
        loss: Option<Loss>,
        start: Option<&Model>,
        holdout: Option<f64>,
        seed: u64,
    ) -> Result<Self> {
        let data = job.data();
        let (training, mut test) = match data.form().as_str() {
            "digits" => reader_for(loss).digits().map(|(training, test)| (training, Some(test)))?,
            _ => (data.dataset(loss, start)?, None),
        };
        if let Some(given) = job.test() {
            if holdout.is_some() {
                return Err(Failure::input("give the option test or holdout, but not both"));
            }
            test = Some(match given.form().as_str() {
                "file" => given.reader(loss).read_like(given.name(), &training)?,
                _ => given.dataset(loss.or(Some(Loss::Softmax)), None)?,
            });
        }
        Ok(match holdout {
            Some(fraction) => training
                .split(fraction, seed)
                .map(|(training, test)| Self { training, test: Some(test) })?,
            None => Self { training, test },
        })
    }
}

fn reader_for(loss: Option<Loss>) -> Reader {
    loss.map_or_else(|| Reader::classes().refuse_quantities(true), Reader::for_loss)
}

impl Data {
    /// Rows to score `model` on. A file's columns are matched to those that it was trained on.
    pub fn test_set(&self, model: &Model) -> Result<Dataset> {
        match self.form().as_str() {
            "file" => Ok(self.reader(Some(model.loss())).read_test(self.name(), model)?),
            _ => self.dataset(Some(model.loss()), None),
        }
    }

    /// The rows with their targets. A file is read with the encoding of `model`, if one is given.
    fn dataset(&self, loss: Option<Loss>, model: Option<&Model>) -> Result<Dataset> {
        match (self.form().as_str(), model) {
            ("digits", _) => Ok(reader_for(loss).digits()?.1),
            ("file", Some(model)) => Ok(self.reader(loss).read_for(self.name(), model)?),
            ("file", None) => Ok(self.reader(loss).read(self.name())?),
            _ => {
                let data = self.labelled_arrays(loss)?;
                Ok(self
                    .weights()
                    .into_iter()
                    .try_fold(data, |data, weights| data.weighted(&weights))?)
            }
        }
    }

    /// The features that `model` takes, and each of the given rows' place among them. A file's row may have none.
    pub fn features_for(&self, model: &Model) -> Result<(Features, Option<Vec<Option<usize>>>)> {
        if self.form() != "file" {
            return Ok((self.features()?, None));
        }
        let rows = self.reader(None).read_aligned(self.name(), model)?;
        Ok((rows.features, Some(rows.places)))
    }

    pub fn preview(&self) -> Result<JsValue> {
        Ok(to_js(&self.reader(None).preview(self.name())?))
    }

    fn reader(&self, loss: Option<Loss>) -> Reader {
        let mut reader = reader_for(loss).in_memory(self.name(), self.bytes());
        reader = self.label().into_iter().fold(reader, Reader::label);
        reader = self.drop().into_iter().fold(reader, Reader::drop);
        reader = self.categorical().into_iter().fold(reader, Reader::categorical);
        reader = self.weight().into_iter().fold(reader, Reader::weight);
        reader = self.header().into_iter().fold(reader, Reader::header);
        reader.skip_missing(self.skip_missing())
    }

    fn labelled_arrays(&self, loss: Option<Loss>) -> Result<Dataset> {
        let features = self.features()?;
        let takes_classes = loss.is_none_or(Loss::takes_classes);
        match self.labels() {
            Some(labels) if takes_classes => return Ok(Dataset::classes(features, labels)?),
            Some(_) => return Err(Failure::input("y holds text, and this loss needs numbers")),
            None => {}
        }
        let (targets, outputs) = (self.targets(), self.outputs());
        if !takes_classes {
            return Ok(Dataset::values_f64(features, matrix(targets, outputs))?);
        }
        let is_quantity = targets.iter().any(|target| target.is_finite() && target.fract() != 0.0);
        if outputs > 1 || is_quantity && loss.is_none() {
            return Err(Failure::input(
                "y holds fractions, or several values for each row, so it is not classes: to predict values, set loss: \"square\"",
            ));
        }
        let data = Dataset::classes(features, targets)?;
        if loss.is_none() {
            check_assumed_classes("y", &data)?;
        }
        Ok(data)
    }

    pub fn features(&self) -> Result<Features> {
        let columns = self.columns();
        Ok(match (self.values().dyn_into::<Float32Array>(), self.row_starts()) {
            (Ok(values), None) => matrix(values.to_vec(), columns).into(),
            (Ok(values), Some(starts)) => {
                Features::csr(columns, starts, self.indices(), values.to_vec())?
            }
            (Err(values), starts) => {
                let values = values.unchecked_into::<Float64Array>().to_vec();
                match starts {
                    None => Features::from_f64(&matrix(values, columns)),
                    Some(starts) => Features::csr_f64(columns, starts, self.indices(), &values)?,
                }
            }
        })
    }
}

fn matrix<T>(values: Vec<T>, columns: usize) -> Array2<T> {
    Array2::from_shape_vec((values.len() / columns, columns), values)
        .expect("the package has checked for whole rows")
}
