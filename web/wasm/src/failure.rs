//! Errors, as the worker passes them on.

use gradwell::Error;
use serde::Serialize;
use wasm_bindgen::JsValue;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, Serialize)]
pub struct Failure {
    code: &'static str,
    message: String,
}

impl Failure {
    pub fn input(message: impl Into<String>) -> Self {
        Self { code: "bad-input", message: message.into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Diverged { .. } => "diverged",
            Error::NoAdapter(_) => "no-gpu",
            Error::OutOfMemory(_) => "out-of-memory",
            Error::DeviceLost(_) => "device-lost",
            Error::Device(_) => "device",
            _ => "bad-input",
        };
        Self { code, message: error.to_string() }
    }
}

impl From<Failure> for JsValue {
    fn from(failure: Failure) -> Self {
        crate::output::to_js(&failure)
    }
}
