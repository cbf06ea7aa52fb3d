//! Waiting for a device's results.

#[cfg_attr(target_family = "wasm", path = "browser.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod platform;

use platform::{Task, Values};

use crate::Result;

/// Runs on the recording thread, just before it blocks.
type Hook = Option<Box<dyn FnOnce() + Send + Sync>>;

/// Values that are being copied to the host: the contents of the spans read, end to end.
pub(crate) struct Readback {
    values: Values,
    on_wait: Hook,
}

/// The result of work on a readback's values, which the host does beside its other work where it can.
pub(crate) struct Background<T> {
    task: Task<T>,
    on_wait: Hook,
}

impl Readback {
    pub fn new(wait: impl FnOnce() -> Result<Vec<f32>> + Send + 'static) -> Self {
        Self { values: Values::new(wait), on_wait: None }
    }

    #[cfg(target_family = "wasm")]
    pub fn awaiting(values: impl Future<Output = Result<Vec<f32>>> + Send + 'static) -> Self {
        Self { values: Values(Box::pin(values)), on_wait: None }
    }

    /// Runs `hook` when the recording thread starts to wait for the values.
    pub fn on_wait(self, hook: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self { on_wait: Some(Box::new(hook)), ..self }
    }

    /// Passes the values through `convert` once they have arrived.
    pub fn map(self, convert: impl FnOnce(Vec<f32>) -> Vec<f32> + Send + 'static) -> Self {
        Self { values: self.values.map(convert), ..self }
    }

    pub fn wait(self) -> Result<Vec<f32>> {
        self.on_wait.into_iter().for_each(|hook| hook());
        self.values.wait()
    }

    /// The async form of [`wait`](Self::wait).
    pub async fn wait_async(self) -> Result<Vec<f32>> {
        self.on_wait.into_iter().for_each(|hook| hook());
        self.values.wait_async().await
    }

    /// Runs `work` on the values once they have arrived.
    pub fn in_background<T: Send + 'static>(
        self,
        work: impl FnOnce(Vec<f32>) -> T + Send + 'static,
    ) -> Result<Background<T>> {
        Ok(Background { task: Task::start(self.values, work)?, on_wait: self.on_wait })
    }
}

impl<T> Background<T> {
    pub fn wait(self) -> Result<T> {
        self.on_wait.into_iter().for_each(|hook| hook());
        self.task.wait()
    }
}
