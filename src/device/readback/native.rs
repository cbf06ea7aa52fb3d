//! Readbacks where threads can block. Native wgpu makes progress only while one of them polls it.

use std::thread::JoinHandle;

use crate::{Error, Result};

pub(super) struct Values(Box<dyn FnOnce() -> Result<Vec<f32>> + Send>);

/// A thread that waits for values and then works on them.
pub(super) struct Task<T>(Option<JoinHandle<Result<T>>>);

impl Values {
    pub fn new(wait: impl FnOnce() -> Result<Vec<f32>> + Send + 'static) -> Self {
        Self(Box::new(wait))
    }

    pub fn map(self, convert: impl FnOnce(Vec<f32>) -> Vec<f32> + Send + 'static) -> Self {
        Self::new(move || self.wait().map(convert))
    }

    pub fn wait(self) -> Result<Vec<f32>> {
        self.0()
    }

    /// A thread does the waiting, which suits any executor.
    pub async fn wait_async(self) -> Result<Vec<f32>> {
        let (sender, receiver) = futures_channel::oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || sender.send(self.wait()).is_ok())
            .map_err(thread_error)?;
        receiver.await.map_err(thread_error)?
    }
}

impl<T: Send + 'static> Task<T> {
    pub fn start(
        values: Values,
        work: impl FnOnce(Vec<f32>) -> T + Send + 'static,
    ) -> Result<Self> {
        // `work` gets a separate pool, since every thread of rayon's global pool may be a caller
        // that is blocked on a result such as this.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().map_err(thread_error)?;
        let run = move || values.wait().map(|values| pool.install(|| work(values)));
        Ok(Self(Some(std::thread::Builder::new().spawn(run).map_err(thread_error)?)))
    }
}

impl<T> Task<T> {
    pub fn wait(mut self) -> Result<T> {
        let joined = self.0.take().expect("it is joined once").join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl<T> Drop for Task<T> {
    /// No thread may still be in the driver when the process ends.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn thread_error(cause: impl ToString) -> Error {
    Error::Device(cause.to_string())
}
