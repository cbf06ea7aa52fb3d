//! `--sweep` and `--crossover`: what to know of a new GPU.

use std::time::Duration;

use anyhow::{Result, ensure};
use gradwell::Device;
use gradwell::diagnostics::{Crossover, Outcome, Sweep, Swept, Workload, check};
use indicatif::ProgressIterator;
use serde_json::json;

use crate::output;

pub const SWEEP_HEADER: [&str; 4] = ["column", "before", "best", "times"];

pub fn sweep(device: &Device, budget: Duration, json: bool) -> Result<()> {
    let mut sweep = Sweep::new(device, budget)?;
    let columns: Vec<Swept> = sweep.by_ref().progress().collect::<Result<_, _>>()?;
    if json {
        output::json(&json!({"device": device.info(), "columns": columns}))?;
    } else {
        output::table(&SWEEP_HEADER, columns.iter().map(sweep_line))?;
        super::introduce(device)?;
        output::print(format_args!("its row: {}", row(&sweep)))?;
    }
    keep(&sweep)
}

pub fn sweep_line(column: &Swept) -> Vec<String> {
    let times = column
        .times
        .iter()
        .map(|&(value, seconds)| format!("{value}: {}", output::duration(seconds)));
    vec![
        column.name.into(),
        column.present.to_string(),
        column.best.to_string(),
        Vec::from_iter(times).join(", "),
    ]
}

/// As the fields of a row of the tile table are written.
pub fn row(sweep: &Sweep) -> String {
    Vec::from_iter(sweep.row().into_iter().map(|(name, value)| format!("{name}: {value}")))
        .join(", ")
}

/// Keeps a sweep's row, once the kernels have passed the check with it.
pub fn keep(sweep: &Sweep) -> Result<()> {
    let device = sweep.device();
    for outcome in check(&device).progress().take(if sweep.has_changed() { usize::MAX } else { 0 })
    {
        let Outcome { name, passed, .. } = outcome?;
        ensure!(
            passed,
            "the row is not kept: with it, the case \"{name}\" differs from the CPU backend"
        );
    }
    let path = sweep.keep()?;
    output::note(format_args!(
        "the adapter takes this row from now on; to undo that, delete {}",
        path.display()
    ));
    Ok(())
}

pub fn crossover(
    device: &Device,
    workloads: &[Workload],
    budget: Duration,
    json: bool,
) -> Result<()> {
    let found = workloads.iter().progress().map(|workload| workload.crossover(device, budget));
    let (found, cpu): (Vec<Crossover>, _) = (found.collect::<Result<_, _>>()?, Device::cpu());
    if json {
        return output::json(
            &json!({"device": device.info(), "cpu": cpu.info(), "workloads": found}),
        );
    }
    let line = |Crossover { name, unit, points, size }: &Crossover| {
        let last = points[points.len() - 1];
        vec![
            name.clone(),
            (*unit).into(),
            size.map_or("none".into(), |size| size.to_string()),
            last.size.to_string(),
            super::faster(device.info(), last.gpu_seconds, last.cpu_seconds),
        ]
    };
    let header = ["name", "size in", "GPU is faster from", "largest timed", "faster there"];
    output::table(&header, found.iter().map(line))?;
    [device, &cpu].into_iter().try_for_each(super::introduce)
}
