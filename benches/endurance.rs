//! Memory over 100,000 steps on `Device::auto()`: what the process holds, and all that the device has
//! ever allocated.

use std::ops::ControlFlow;

use anyhow::Result;
use gradwell::diagnostics::Shape;
use gradwell::{Device, Loss, Mlp, Problem, Solver};
use sysinfo::{ProcessesToUpdate, System, get_current_pid};

const MARKS: [u64; 4] = [10_000, 40_000, 70_000, 100_000];
const SHAPE: Shape = Shape { rows: 8000, features: 16, stored: None };
const BATCH: usize = 4;

fn resident() -> Option<u64> {
    let (mut system, own) = (System::new(), get_current_pid().ok()?);
    system.refresh_processes(ProcessesToUpdate::Some(&[own]), false);
    system.process(own).map(sysinfo::Process::memory)
}

/// Takes the steps so far, prints a line at each mark, and ends the run at the last.
fn watcher<'a>(name: &'a str, device: &'a Device) -> impl FnMut(u64) -> ControlFlow<()> + 'a {
    let (mut marks, before) = (MARKS.into_iter().peekable(), device.counters());
    move |steps| {
        if marks.next_if(|&mark| steps >= mark).is_some() {
            let host = resident().map_or(f64::NAN, |bytes| bytes as f64 / 1e6);
            let allocated = device.counters().since(&before).bytes_allocated as f64 / 1e6;
            println!("{name:<24}{steps:>8}{host:>10.1}{allocated:>12.3}");
        }
        marks.peek().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
    }
}

fn main() -> Result<()> {
    let (device, folder) = (Device::auto()?, tempfile::tempdir()?);
    println!("{}\n{:<24}{:>8}{:>10}{:>12}", device.info(), "run", "steps", "host MB", "device MB");
    let (data, path) = (SHAPE.dataset(Loss::Logistic)?, folder.path().join("run.ckpt"));
    let mlp = Mlp::new(&[8]).batch(BATCH).epochs(1000);
    for (name, mlp) in [("network", mlp.clone()), ("network, checkpoints", mlp.checkpoint(&path))] {
        let mut watch = watcher(name, &device);
        mlp.train_with(&device, &data, |progress| watch(progress.steps()))?;
    }
    let problem = Problem::new(&data, Loss::Logistic).l1(1e-4);
    for name in ["sgd", "opg-admm"] {
        let solver = Solver::named(name)?.batch(BATCH).epochs(1000).tolerance(1e-15);
        let mut watch = watcher(name, &device);
        problem.solve_with(&device, solver.checkpoint(&path), |round| watch(round.steps()))?;
    }
    Ok(())
}
