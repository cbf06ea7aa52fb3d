//! Reports errors, which a browser reveals only after the calls that raised them have returned.
//!
//! The outcome of every call is kept, and all of them are awaited before a readback gives its values. So no value that a failed
//! command should have written is ever used. Work has been lost by then, and nobody knows whose, so the error stays: every
//! later call on the device fails with it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::super::errors::{ErrorScopes, one_line};
use super::super::{Gpu, wgpu};
use crate::blocking::{block_on, can_block};
use crate::{Error, Result};

/// A larger buffer's allocation is waited for, where that is possible, so that a job can still plan for less memory.
const MIN_AWAITED_BYTES: u64 = 1 << 20;

#[derive(Clone)]
enum Fault {
    OutOfMemory,
    Other(String),
}

impl From<wgpu::Error> for Fault {
    fn from(error: wgpu::Error) -> Self {
        match error {
            wgpu::Error::OutOfMemory { .. } => Self::OutOfMemory,
            other => Self::Other(one_line(other)),
        }
    }
}

type Outcome = Shared<BoxFuture<'static, Option<Fault>>>;

/// The outcomes of a device's calls, in order, from the first that is not known to have succeeded.
#[derive(Default)]
pub(in super::super) struct LateErrors(Mutex<VecDeque<Outcome>>);

impl Gpu {
    /// Runs wgpu calls. It fails if an earlier call is known to have failed.
    pub(in super::super) fn catch_errors<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let scopes = ErrorScopes::push(&self.device);
        let value = calls();
        self.outcomes()
            .push_back(scopes.pop().map(|error| error.map(Fault::from)).boxed().shared());
        self.check_alive().map(|()| value)
    }

    pub(in super::super) fn create_raw_buffer(
        &self,
        descriptor: &wgpu::BufferDescriptor<'_>,
    ) -> Result<wgpu::Buffer> {
        if descriptor.size < MIN_AWAITED_BYTES || !can_block() {
            return self.catch_errors(|| self.device.create_buffer(descriptor));
        }
        let scopes = ErrorScopes::push(&self.device);
        let buffer = self.device.create_buffer(descriptor);
        match block_on(scopes.pop())? {
            Some(error) => Err(self.error_for(error.into())),
            None => self.check_alive().map(|()| buffer),
        }
    }

    /// Fails if the device is known to be lost, or a call to have failed.
    pub(in super::super) fn check_alive(&self) -> Result<()> {
        self.check_lost_callback()?;
        let mut outcomes = self.outcomes();
        while let Some(outcome) = outcomes.front().and_then(|oldest| oldest.clone().now_or_never())
        {
            outcome.map_or(Ok(()), |fault| Err(self.error_for(fault)))?;
            outcomes.pop_front();
        }
        Ok(())
    }

    /// Completes once [`check_alive`](Self::check_alive) knows the outcome of every call so far.
    pub(super) fn outcomes_known(&self) -> impl Future<Output = ()> + Send + use<> {
        let outcomes = self.outcomes().clone();
        async {
            for outcome in outcomes {
                outcome.await;
            }
        }
    }

    fn outcomes(&self) -> MutexGuard<'_, VecDeque<Outcome>> {
        self.late_errors.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn error_for(&self, fault: Fault) -> Error {
        match fault {
            Fault::OutOfMemory => self.out_of_memory(),
            Fault::Other(message) => Error::Device(message),
        }
    }
}
