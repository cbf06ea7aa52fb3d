//! Takes an optional fast path only once the driver has passed a self-test with it.

use std::sync::OnceLock;

use super::Gpu;
use crate::device::Device;
use crate::device::kernels::{self, Command, FastPath, Target, self_tests};
use crate::device::op::Op;
use crate::{Error, Result};

/// Whether each fast path passed its self-test. A path that has not been tested has no value.
#[derive(Default)]
pub(super) struct SelfTestResults([OnceLock<bool>; FastPath::ALL.len()]);

impl SelfTestResults {
    /// The results for a device that takes every path untested.
    pub fn all_passed() -> Self {
        Self(FastPath::ALL.map(|_| OnceLock::from(true)))
    }

    fn get(&self, path: FastPath) -> Option<bool> {
        self.0[path as usize].get().copied()
    }

    /// Stores a result, unless another thread was first, and returns the stored one.
    fn get_or_insert(&self, path: FastPath, passed: bool) -> bool {
        *self.0[path as usize].get_or_init(|| passed)
    }
}

impl Gpu {
    /// Lowers an operation to commands. A fast path is tested when it is first needed, and if it
    /// fails, the operation is lowered again without it.
    pub(super) fn lower<'a>(&self, op: &'a Op<'_, '_>) -> Result<Vec<Command<'a>>> {
        loop {
            let commands = kernels::lower(op, self.target_with_usable_paths())?;
            let mut paths = commands.iter().filter_map(|command| match command {
                Command::Launch(launch) => launch.shader.fast_path,
                Command::Clear(_) | Command::Copy { .. } => None,
            });
            match paths.find(|&path| self.self_tests.get(path) != Some(true)) {
                Some(path) => _ = self.passes_self_test(path)?,
                None => return Ok(commands),
            }
        }
    }

    fn target_with_usable_paths(&self) -> Target {
        let mut target = self.target;
        for path in FastPath::ALL {
            // A test waits for the device, which a browser does not always allow.
            if !self.self_tests.get(path).unwrap_or_else(crate::blocking::can_block) {
                target.capabilities = target.capabilities.without(path);
            }
        }
        target
    }

    /// Tests a path, unless it has been tested. A shader that the driver refuses is a failure.
    pub(super) fn passes_self_test(&self, path: FastPath) -> Result<bool> {
        if let Some(passed) = self.self_tests.get(path) {
            return Ok(passed);
        }
        let untested_device = |target| {
            Device::new(Self {
                self_tests: SelfTestResults::all_passed(),
                ..self.with_target(target)
            })
        };
        let passed = match self_tests::fast_path_is_correct(path, self.target, untested_device) {
            Err(Error::Device(_)) => false,
            outcome => outcome?,
        };
        if !passed {
            log::warn!(
                "{} gives wrong answers with {}, so they are not used",
                self.info,
                path.name()
            );
        }
        Ok(self.self_tests.get_or_insert(path, passed))
    }
}
