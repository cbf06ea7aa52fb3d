//! Taking an optional fast path only once the driver has got a known case right with it.

use std::sync::OnceLock;

use super::Gpu;
use crate::device::Device;
use crate::device::kernels::{self, Command, FastPath, Target, proofs};
use crate::device::op::Op;
use crate::{Error, Result};

/// Whether each path has proved right, once it has been tried.
#[derive(Default)]
pub(super) struct Verdicts([OnceLock<bool>; FastPath::ALL.len()]);

impl Verdicts {
    /// For a device that takes every path unproved.
    pub fn trusting() -> Self {
        Self(FastPath::ALL.map(|_| OnceLock::from(true)))
    }

    fn of(&self, path: FastPath) -> &OnceLock<bool> {
        &self.0[path as usize]
    }
}

impl Gpu {
    /// The commands for an operation, with no fast path that has not proved right.
    pub(super) fn lower<'a>(&self, op: &'a Op<'_, '_>) -> Result<Vec<Command<'a>>> {
        loop {
            let target = self.sound_target();
            let commands = kernels::lower(op, target)?;
            let mut taken = commands.iter().filter_map(|command| match command {
                Command::Launch(launch) => launch.shader.fast_path,
                Command::Clear(_) | Command::Copy { .. } => None,
            });
            match taken.find(|&path| self.verdicts.of(path).get() != Some(&true)) {
                Some(path) => _ = self.proves(path)?,
                None => return Ok(commands),
            }
        }
    }

    /// Less the paths that have failed.
    fn sound_target(&self) -> Target {
        let failed =
            FastPath::ALL.into_iter().filter(|&path| self.verdicts.of(path).get() == Some(&false));
        Target {
            offers: failed.fold(self.target.offers, |offers, path| offers.without(path)),
            ..self.target
        }
    }

    /// Tries a path, unless it has been tried. A shader that the driver refuses fails too.
    pub(super) fn proves(&self, path: FastPath) -> Result<bool> {
        if let Some(&verdict) = self.verdicts.of(path).get() {
            return Ok(verdict);
        }
        let trusting =
            |target| Device::new(Self { verdicts: Verdicts::trusting(), ..self.sibling(target) });
        let holds = match proofs::holds(path, self.target, trusting) {
            Err(Error::Device(_)) => false,
            outcome => outcome?,
        };
        if !holds {
            log::warn!(
                "{} gives wrong answers with {}, so they are not used",
                self.info,
                path.name()
            );
        }
        Ok(*self.verdicts.of(path).get_or_init(|| holds))
    }
}
