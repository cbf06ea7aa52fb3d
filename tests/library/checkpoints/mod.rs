//! Runs that stop and carry on.

mod networks;
mod refusals;
mod solvers;

use std::ops::ControlFlow;
use std::path::PathBuf;

use tempfile::TempDir;

/// A path, in a folder that lasts as long as the first value.
fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("run.ckpt");
    (folder, path)
}

fn stop_if(stop: bool) -> ControlFlow<()> {
    if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
