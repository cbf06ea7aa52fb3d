//! What the worker's JavaScript hands in: jobs, and functions to report through.

use std::cell::OnceCell;

use gradwell::Model;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use web_time::{Duration, Instant};

use crate::data::Data;
use crate::failure::{Failure, Result};

#[wasm_bindgen]
extern "C" {
    pub type Host;
    #[wasm_bindgen(method)]
    fn warn(this: &Host, message: &str);
    #[wasm_bindgen(method)]
    fn panic(this: &Host, message: &str);
    #[wasm_bindgen(method)]
    fn progress(this: &Host, progress: JsValue);

    pub type Job;
    #[wasm_bindgen(method, getter)]
    pub fn kind(this: &Job) -> String;
    /// As JSON, whose parser refuses a misspelt name.
    #[wasm_bindgen(method, getter)]
    fn options(this: &Job) -> String;
    #[wasm_bindgen(method, getter)]
    pub fn data(this: &Job) -> Data;
    #[wasm_bindgen(method, getter)]
    pub fn test(this: &Job) -> Option<Data>;
    #[wasm_bindgen(method, getter)]
    pub fn preview(this: &Job) -> Option<Data>;
    #[wasm_bindgen(method, getter)]
    fn model(this: &Job) -> Option<Vec<u8>>;
}

thread_local! {
    static HOST: OnceCell<Host> = const { OnceCell::new() };
}

fn with_host(call: impl FnOnce(&Host)) {
    HOST.with(|host| host.get().map(call));
}

impl Host {
    pub fn install(self) {
        HOST.with(|host| _ = host.set(self));
        _ = log::set_logger(&Warnings);
        log::set_max_level(log::LevelFilter::Warn);
        std::panic::set_hook(Box::new(|panic| with_host(|host| host.panic(&panic.to_string()))));
    }
}

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record<'_>) {
        with_host(|host| host.warn(&record.args().to_string()));
    }

    fn flush(&self) {}
}

impl Job {
    pub fn read_options<T: DeserializeOwned>(&self) -> Result<T> {
        // Through a `Value`, an error has no line and column, which would mean nothing to the caller.
        let options: serde_json::Value = self.options().parse().expect("the package writes JSON");
        serde_path_to_error::deserialize(options)
            .map_err(|error| Failure::input(format!("invalid option {error}")))
    }

    pub fn read_model(&self) -> Result<Model> {
        Ok(Model::from_bytes(&self.model().unwrap_or_default())?)
    }

    /// The model to train further, if there is one.
    pub fn read_start(&self) -> Result<Option<Model>> {
        Ok(self.model().map(|bytes| Model::from_bytes(&bytes)).transpose()?)
    }
}

pub fn report_progress(progress: JsValue) {
    with_host(|host| host.progress(progress));
}

/// Spaces out reports of progress, so that a page is not flooded, and making them takes at most a fifth of the time.
#[derive(Default)]
pub struct Throttle {
    next: Option<Instant>,
}

impl Throttle {
    const MIN_INTERVAL: Duration = Duration::from_millis(50);

    pub fn report(&mut self, progress: impl FnOnce() -> Result<JsValue>) -> Result<()> {
        let start = Instant::now();
        if self.next.is_none_or(|next| start >= next) {
            report_progress(progress()?);
            self.next = Some(start + Self::MIN_INTERVAL.max(5 * start.elapsed()));
        }
        Ok(())
    }
}
