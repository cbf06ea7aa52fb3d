//! A trained model.

use std::collections::HashMap;
use std::path::PathBuf;

use gradwell::files::Reader;
use gradwell::{Error, Weights};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::data::Features;
use crate::devices::Choice;
use crate::runtime::{self, to_exception};

#[pyclass(frozen, module = "gradwell._native")]
pub struct Model(pub gradwell::Model);

type Layer<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<f64>>);

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        gradwell::Model::from_bytes(bytes).map(Self).map_err(to_exception)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (self.0.to_bytes(),))
    }

    #[staticmethod]
    fn linear(
        weight: PyReadonlyArray2<'_, f32>,
        bias: PyReadonlyArray1<'_, f32>,
        loss: &str,
    ) -> PyResult<Self> {
        let weights = Weights::new([(weight.as_array().to_owned(), bias.as_array().to_owned())]);
        weights
            .and_then(|weights| gradwell::Model::linear(weights, loss.parse()?))
            .map(Self)
            .map_err(to_exception)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        runtime::run(py, |_| gradwell::Model::load(path)).map(Self)
    }

    fn save(
        &self,
        py: Python<'_>,
        path: PathBuf,
        labels: Option<Vec<String>>,
        feature_names: Option<Vec<String>>,
    ) -> PyResult<()> {
        runtime::run(py, |_| {
            let model =
                labels.into_iter().try_fold(self.0.clone(), gradwell::Model::with_labels)?;
            feature_names
                .into_iter()
                .try_fold(model, gradwell::Model::with_feature_names)?
                .save(path)
        })
    }

    /// Each layer's weights, as units by inputs, and its biases.
    fn layers<'py>(&self, py: Python<'py>) -> Vec<Layer<'py>> {
        let layers = self.0.weights().layers().zip(self.0.weights().biases_f64());
        layers
            .map(|((weight, _), bias)| {
                (weight.mapv(f64::from).into_pyarray(py), bias.into_pyarray(py))
            })
            .collect()
    }

    fn scores<'py>(
        &self,
        py: Python<'py>,
        features: &Features,
        device: Choice,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let scores = runtime::run(py, |_| {
            Ok(self.0.predict(&device.open()?, features.0.clone())?.scores_f64().into_owned())
        });
        Ok(scores?.into_pyarray(py))
    }

    /// The features of a table in CSV, encoded as the training table was.
    fn encode(&self, py: Python<'_>, table: String) -> PyResult<Features> {
        const NAME: &str = "X.csv";
        runtime::run(py, |_| {
            let rows = Reader::classes()
                .header(true)
                .in_memory(NAME, table)
                .read_aligned(NAME, &self.0)?;
            match rows.places.iter().position(Option::is_none) {
                Some(row) => Err(Error::Data(format!(
                    "row {row} (counting from 0) misses values that cannot be imputed"
                ))),
                None => Ok(Features(rows.features)),
            }
        })
    }

    #[getter]
    fn is_linear(&self) -> bool {
        self.0.is_linear()
    }

    #[getter]
    fn loss(&self) -> String {
        self.0.loss().to_string()
    }

    #[getter]
    fn labels(&self) -> Option<Vec<String>> {
        self.0.labels().map(<[String]>::to_vec)
    }

    #[getter]
    fn features(&self) -> usize {
        self.0.features()
    }

    /// The training table's columns that features come from, each with whether it is a plain number in every row.
    #[getter]
    fn columns(&self) -> Vec<(String, bool)> {
        use gradwell::Role;
        let used =
            self.0.columns().into_iter().filter(|column| {
                !matches!(column.role, Role::Target | Role::Weight | Role::LeftOut)
            });
        used.map(|column| (column.name, column.role == Role::Number && column.missing == 0))
            .collect()
    }

    /// What it records of how it was trained.
    #[getter]
    fn training(&self) -> HashMap<String, String> {
        self.0.training().map(|(name, value)| (name.into(), value.into())).collect()
    }
}
