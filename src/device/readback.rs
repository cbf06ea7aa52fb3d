//! Waiting for a device's results.

use std::thread::JoinHandle;

use crate::{Error, Result};

type Hook = Option<Box<dyn FnOnce() + Send + Sync>>;

/// Values on their way to the host: those of the spans read, end to end.
pub(crate) struct Readback {
    wait: Box<dyn FnOnce() -> Result<Vec<f32>> + Send>,
    on_wait: Hook,
}

/// What another thread is making of a readback's values.
pub(crate) struct Background<T> {
    thread: Option<JoinHandle<Result<T>>>,
    on_wait: Hook,
}

impl Readback {
    pub fn new(wait: impl FnOnce() -> Result<Vec<f32>> + Send + 'static) -> Self {
        Self { wait: Box::new(wait), on_wait: None }
    }

    /// Runs `hook` when the thread that records comes to wait for the values.
    #[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
    pub fn on_wait(self, hook: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self { on_wait: Some(Box::new(hook)), ..self }
    }

    pub fn wait(self) -> Result<Vec<f32>> {
        self.on_wait.into_iter().for_each(|hook| hook());
        (self.wait)()
    }

    /// Has a thread of its own wait for the values, and do `work` on them.
    pub fn in_background<T: Send + 'static>(
        self,
        work: impl FnOnce(Vec<f32>) -> T + Send + 'static,
    ) -> Result<Background<T>> {
        let Self { wait, on_wait } = self;
        // Every thread of the global pool may be a caller's, waiting for work such as this.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().map_err(failed)?;
        let run = move || wait().map(|values| pool.install(|| work(values)));
        let thread = std::thread::Builder::new().spawn(run).map_err(failed)?;
        Ok(Background { thread: Some(thread), on_wait })
    }

    /// Native wgpu makes progress only while polled, so a thread does the waiting. That suits
    /// any executor.
    pub async fn arrive(self) -> Result<Vec<f32>> {
        let (sender, receiver) = futures_channel::oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || sender.send(self.wait()).is_ok())
            .map_err(failed)?;
        receiver.await.map_err(failed)?
    }
}

impl<T> Background<T> {
    pub fn wait(mut self) -> Result<T> {
        self.on_wait.take().into_iter().for_each(|hook| hook());
        let joined = self.thread.take().expect("it is joined once").join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl<T> Drop for Background<T> {
    /// No thread may still be in the driver when the process ends.
    fn drop(&mut self) {
        self.thread.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Device(cause.to_string())
}
