//! Reports an error from the call that raised it, and detects a lost device.
//!
//! A lost device raises no errors, and its device-lost callback belongs to whoever opened it. After
//! `destroy`, even that callback waits for a later `poll`, which itself succeeds. So steady work
//! learns of a loss from the results of calls that it makes anyway:
//!
//! - an upload gets no staging memory from `write_buffer_with`;
//! - a submit returns no index (wgpu 31), or an index that `poll` rejects (wgpu 30);
//! - a readback's mapping fails.
//!
//! Where no such result is at hand, [`Gpu::check_alive`] asks.

use super::super::errors::{ErrorScopes, one_line};
use super::super::{Gpu, wgpu};
use crate::{Error, Result};

impl Gpu {
    /// Runs wgpu calls, and returns the first error that they raised.
    pub(in super::super) fn catch_errors<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let scopes = ErrorScopes::push(&self.device);
        let value = calls();
        match pollster::block_on(scopes.pop()) {
            Some(wgpu::Error::OutOfMemory { .. }) => Err(self.out_of_memory()),
            Some(error) => Err(self.device_error(error)),
            None => self.check_lost_callback().map(|()| value),
        }
    }

    /// Converts an error of wgpu's, which may be only a symptom of a lost device.
    pub(super) fn device_error(&self, cause: impl ToString) -> Error {
        self.check_alive().err().unwrap_or(Error::Device(one_line(cause)))
    }

    pub(in super::super) fn create_raw_buffer(
        &self,
        descriptor: &wgpu::BufferDescriptor<'_>,
    ) -> Result<wgpu::Buffer> {
        let buffer = self.catch_errors(|| self.device.create_buffer(descriptor))?;
        // A lost device hands out invalid buffers without an error.
        self.check_alive().map(|()| buffer)
    }

    /// Fails if the device is lost. It maps a new four-byte buffer, which any working device
    /// allows. That is an allocation, so steady steps must not call this.
    pub(in super::super) fn check_alive(&self) -> Result<()> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("gradwell liveness check"),
            size: 4,
            // Vulkan does not count mapping as a usage, and refuses a buffer that has none.
            usage: wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC,
            mapped_at_creation: true,
        });
        // A device that reports being full is not lost.
        let is_full = pollster::block_on(scope.pop()).is_some();
        if is_full || buffer.get_mapped_range_mut(..).is_ok() {
            Ok(())
        } else {
            Err(self.device_lost("it takes no commands"))
        }
    }
}
