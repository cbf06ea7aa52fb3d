//! The WebAssembly side of the package for JavaScript. It runs in a worker, takes one job at a time, and keeps nothing but
//! the device between them. `web/package/src/protocol.ts` has the shapes of what passes in and out.

mod data;
mod diagnose;
mod failure;
mod host;
mod output;
mod predict;
mod solve;
mod train;

use gradwell::Device;
use wasm_bindgen::prelude::*;

use crate::failure::{Failure, Result};
use crate::host::{Host, Job};

/// An open device.
#[wasm_bindgen]
pub struct Engine {
    device: Device,
}

#[wasm_bindgen]
impl Engine {
    /// Opens `auto`, `gpu` or `cpu`. Warnings and panics go to `host` from now on.
    pub async fn open(choice: String, host: Host) -> Result<Engine> {
        host.install();
        let device = wait_for(move || match choice.as_str() {
            "auto" => Device::auto(),
            "gpu" => Device::gpu(),
            _ => Ok(Device::cpu()),
        });
        Ok(Self { device: device.await? })
    }

    pub fn device(&self) -> JsValue {
        output::to_js(self.device.info())
    }

    pub fn run(&self, job: Job) -> js_sys::Promise {
        let device = self.device.clone();
        let run = move || match job.kind().as_str() {
            "train" => train::run(&device, &job),
            "solve" => solve::run(&device, &job),
            "predict" => predict::predict(&device, &job),
            "evaluate" => predict::evaluate(&device, &job),
            "load" => Ok(output::model(&job.read_model()?)),
            "preview" => job.data().preview(),
            "check" => diagnose::check(&device, &job),
            "benchmark" => diagnose::benchmark(&device, &job),
            other => Err(Failure::input(format!("there is no job {other:?}"))),
        };
        js_sys::futures::future_to_promise(async { Ok(wait_for(run).await?) })
    }
}

#[cfg(all(feature = "gpu", target_family = "wasm"))]
use gradwell::browser::run as wait_for;

/// The CPU backend never waits.
#[cfg(not(all(feature = "gpu", target_family = "wasm")))]
async fn wait_for<T>(work: impl FnOnce() -> T) -> T {
    work()
}
