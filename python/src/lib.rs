//! The extension module. It converts arrays and settings, and runs the library's calls off the interpreter's thread. What
//! scikit-learn means by each parameter is the business of the Python code beside it. `_native.pyi` has its types.

mod data;
mod devices;
mod linear;
mod model;
mod network;
mod runtime;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::data::{Dataset, Features};
    #[pymodule_export]
    use crate::devices::{device_name, devices};
    #[pymodule_export]
    use crate::linear::{Path, Solution, path, solve};
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::network::train;
}
