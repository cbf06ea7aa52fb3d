//! Readbacks in a browser, which has one thread and delivers values through its event loop.

use std::sync::{Mutex, PoisonError};

use futures_util::future::BoxFuture;

use crate::Result;
use crate::blocking::block_on;

pub(super) struct Values(pub BoxFuture<'static, Result<Vec<f32>>>);

/// Work that is put off until its result is needed. The device has been given more to do by then, so the two still overlap.
pub(super) struct Task<T>(Mutex<Box<dyn FnOnce() -> Result<T> + Send>>);

impl Values {
    pub fn new(take: impl FnOnce() -> Result<Vec<f32>> + Send + 'static) -> Self {
        Self(Box::pin(async { take() }))
    }

    pub fn map(self, convert: impl FnOnce(Vec<f32>) -> Vec<f32> + Send + 'static) -> Self {
        Self(Box::pin(async { self.0.await.map(convert) }))
    }

    pub fn wait(self) -> Result<Vec<f32>> {
        block_on(self.0)?
    }

    pub async fn wait_async(self) -> Result<Vec<f32>> {
        self.0.await
    }
}

impl<T> Task<T> {
    pub fn start(
        values: Values,
        work: impl FnOnce(Vec<f32>) -> T + Send + 'static,
    ) -> Result<Self> {
        Ok(Self(Mutex::new(Box::new(move || values.wait().map(work)))))
    }

    pub fn wait(self) -> Result<T> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)()
    }
}
