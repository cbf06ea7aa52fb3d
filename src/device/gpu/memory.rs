//! The wgpu buffer behind a handle, and when its memory is freed.

use super::wgpu;

/// Native wgpu frees a buffer with its last handle. A browser leaves that to its garbage collector, which does not see how
/// full the GPU is, so there the library destroys what it can.
pub(super) struct Memory {
    pub raw: wgpu::Buffer,
    is_destroyed_on_drop: bool,
}

impl Memory {
    /// `is_private` says that only the library's own encoders use the buffer. They hold this value until they are submitted.
    pub fn new(raw: wgpu::Buffer, is_private: bool) -> Self {
        Self { raw, is_destroyed_on_drop: is_private && cfg!(target_family = "wasm") }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.is_destroyed_on_drop {
            self.raw.destroy();
        }
    }
}
