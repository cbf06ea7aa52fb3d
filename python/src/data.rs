//! Features and data sets from NumPy's arrays.

use std::panic::RefUnwindSafe;

use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::runtime::{self, to_exception};

#[pyclass(frozen, module = "gradwell._native")]
pub struct Features(pub gradwell::Features);

#[pyclass(frozen, module = "gradwell._native")]
pub struct Dataset(pub gradwell::Dataset);

/// The values of an array in C order, which is kept alive.
struct Lent {
    _array: Py<PyArray2<f32>>,
    values: *const [f32],
}

// SAFETY: the values are only read, and a `Py` may be sent anywhere.
unsafe impl Send for Lent {}
// SAFETY: likewise.
unsafe impl Sync for Lent {}
impl RefUnwindSafe for Lent {}

impl AsRef<[f32]> for Lent {
    fn as_ref(&self) -> &[f32] {
        // SAFETY: NumPy neither frees nor moves an array that is referred to. As with any of its own routines that let go of
        // the GIL, the caller must not write to the array meanwhile.
        unsafe { &*self.values }
    }
}

#[derive(FromPyObject)]
enum Matrix<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

#[derive(FromPyObject)]
enum Values<'py> {
    F32(PyReadonlyArray1<'py, f32>),
    F64(PyReadonlyArray1<'py, f64>),
}

#[pymethods]
impl Features {
    #[staticmethod]
    fn dense(py: Python<'_>, matrix: Matrix<'_>) -> PyResult<Self> {
        match matrix {
            Matrix::F32(array) if array.is_c_contiguous() => {
                let lent = Lent { values: array.as_slice()?, _array: (*array).clone().unbind() };
                gradwell::Features::shared(lent, array.dims()[1]).map_err(to_exception)
            }
            Matrix::F32(array) => {
                let view = array.as_array();
                runtime::run(py, |_| Ok(view.into()))
            }
            Matrix::F64(array) => {
                let view = array.as_array();
                runtime::run(py, |_| Ok(gradwell::Features::from_f64(&view)))
            }
        }
        .map(Self)
    }

    #[staticmethod]
    fn sparse(
        py: Python<'_>,
        columns: usize,
        starts: PyReadonlyArray1<'_, usize>,
        indices: PyReadonlyArray1<'_, u32>,
        values: Values<'_>,
    ) -> PyResult<Self> {
        let (starts, indices) = (starts.to_vec()?, indices.to_vec()?);
        match values {
            Values::F32(values) => {
                let values = values.to_vec()?;
                runtime::run(py, |_| gradwell::Features::csr(columns, starts, indices, values))
            }
            Values::F64(values) => {
                let values = values.as_slice()?;
                runtime::run(py, |_| gradwell::Features::csr_f64(columns, starts, indices, values))
            }
        }
        .map(Self)
    }
}

#[pymethods]
impl Dataset {
    /// Each class is labelled by its index.
    #[staticmethod]
    fn classes(
        py: Python<'_>,
        features: &Features,
        indices: PyReadonlyArray1<'_, u32>,
        weights: Option<PyReadonlyArray1<'_, f32>>,
    ) -> PyResult<Self> {
        let indices = indices.as_array();
        Self::weighted(py, weights, || gradwell::Dataset::classes(features.0.clone(), indices))
    }

    #[staticmethod]
    fn values(
        py: Python<'_>,
        features: &Features,
        targets: PyReadonlyArray2<'_, f64>,
        weights: Option<PyReadonlyArray1<'_, f32>>,
    ) -> PyResult<Self> {
        let targets = targets.as_array();
        Self::weighted(py, weights, || gradwell::Dataset::values_f64(features.0.clone(), targets))
    }
}

impl Dataset {
    fn weighted(
        py: Python<'_>,
        weights: Option<PyReadonlyArray1<'_, f32>>,
        make: impl FnOnce() -> gradwell::Result<gradwell::Dataset> + Send,
    ) -> PyResult<Self> {
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        runtime::run(py, |_| weights.into_iter().try_fold(make()?, gradwell::Dataset::weighted))
            .map(Self)
    }
}
