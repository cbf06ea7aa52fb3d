//! `--sweep` and `--crossover`: what to know of a new GPU.

use std::time::Duration;

use anyhow::Result;
use gradwell::Device;
use gradwell::diagnostics::{self, Crossover, Swept, Workload};
use indicatif::ProgressIterator;
use serde_json::json;

use crate::output;

pub fn sweep(device: &Device, budget: Duration, json: bool) -> Result<()> {
    let columns: Vec<Swept> =
        diagnostics::sweep(device, budget)?.progress().collect::<Result<_, _>>()?;
    if json {
        return output::json(&json!({"device": device.info(), "columns": columns}));
    }
    let line = |column: &Swept| {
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
    };
    output::table(&["column", "now", "best", "times"], columns.iter().map(line))?;
    super::introduce(device)?;
    let row: Vec<_> =
        columns.iter().map(|column| format!("{}: {}", column.name, column.best)).collect();
    output::print(format_args!("its row: {}", row.join(", ")))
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
            format!("{:.3} ×", last.cpu_seconds / last.gpu_seconds),
        ]
    };
    let header = ["name", "size in", "GPU is faster from", "largest timed", "CPU's speed there"];
    output::table(&header, found.iter().map(line))?;
    [device, &cpu].into_iter().try_for_each(super::introduce)
}
