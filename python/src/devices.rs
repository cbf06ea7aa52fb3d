//! The process's devices, each of which is opened once.

use std::sync::OnceLock;

use gradwell::{Device, Error};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime;

/// The process that first loaded a GPU's driver. Drivers do not survive a fork.
static DRIVER_PROCESS: OnceLock<u32> = OnceLock::new();
static BEST: OnceLock<Device> = OnceLock::new();
static GPU: OnceLock<Device> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Choice {
    Auto,
    Gpu,
    Cpu,
}

impl FromPyObject<'_, '_> for Choice {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match name.extract() {
            Ok("auto") => Ok(Self::Auto),
            Ok("gpu") => Ok(Self::Gpu),
            Ok("cpu") => Ok(Self::Cpu),
            _ => Err(PyValueError::new_err(format!(
                "invalid device: {} is not auto, gpu or cpu",
                name.repr()?
            ))),
        }
    }
}

impl Choice {
    /// It must be called inside [`runtime::run`].
    pub fn open(self) -> gradwell::Result<Device> {
        let (opened, open): (_, fn() -> _) = match self {
            Self::Cpu => return Ok(Device::cpu()),
            Self::Auto if check_not_forked().is_err() => return Ok(Device::cpu()),
            Self::Auto => (&BEST, Device::auto),
            Self::Gpu => check_not_forked().map(|()| (&GPU, Device::gpu as fn() -> _))?,
        };
        match opened.get() {
            Some(device) => Ok(device.clone()),
            None => open().map(|device| opened.get_or_init(|| device).clone()),
        }
    }
}

fn check_not_forked() -> gradwell::Result<()> {
    match *DRIVER_PROCESS.get_or_init(std::process::id) == std::process::id() {
        true => Ok(()),
        false => Err(Error::NoAdapter(
            "this process was forked from one that had loaded the GPU's driver: start workers by \"spawn\", or use \
             device=\"cpu\""
                .into(),
        )),
    }
}

/// The devices that there are, best first.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
    runtime::run(py, |_| {
        let found = check_not_forked()
            .map_or_else(|_| vec![Device::cpu().info().clone()], |()| Device::list());
        Ok(found.iter().map(ToString::to_string).collect())
    })
}

#[pyfunction]
pub fn device_name(py: Python<'_>, device: Choice) -> PyResult<String> {
    runtime::run(py, |_| Ok(device.open()?.info().to_string()))
}
