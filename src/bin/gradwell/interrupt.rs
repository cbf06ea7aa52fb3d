//! Ctrl-C in a run that has a checkpoint to write first.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A run that a signal ended.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Interrupted {
    /// As a shell reports that signal.
    pub status: u8,
    pub message: String,
}

/// The signal that has come, or 0.
#[derive(Default)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// From now on a first Ctrl-C or `kill` asks the run to end, and a second ends the process.
    pub fn catch() -> Result<Self> {
        let (interrupt, asked) = (Self::default(), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, asked.clone())?;
            flag::register(signal, asked.clone())?;
            flag::register_usize(signal, interrupt.0.clone(), signal as usize)?;
        }
        Ok(interrupt)
    }

    /// What an observer is to answer.
    pub fn verdict(&self) -> ControlFlow<()> {
        if self.status().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn status(&self) -> Option<u8> {
        Some(self.0.load(SeqCst) as u8).filter(|&signal| signal != 0).map(|signal| 128 + signal)
    }
}
