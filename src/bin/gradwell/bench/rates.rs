//! Each workload's time on each device, beside what the device's memory and arithmetic can do.

use std::time::Duration;

use anyhow::Result;
use gradwell::diagnostics::{Kernel, Workload};
use gradwell::{Device, DeviceInfo};
use indicatif::ProgressIterator;

use crate::{devices, output};

#[derive(serde::Serialize)]
pub struct Row {
    name: String,
    device: DeviceInfo,
    seconds: f64,
    dispatches: u64,
    bytes_per_second: Option<f64>,
    copy_bytes_per_second: Option<f64>,
    copy_share: Option<f64>,
    operations_per_second: Option<f64>,
    peak_operations_per_second: Option<f64>,
    arithmetic_share: Option<f64>,
    kernels: Vec<Kernel>,
}

pub const HEADER: [&str; 7] =
    ["name", "device", "a step", "dispatches", "faster", "rate", "of the device's"];

/// Times workloads on one device.
pub struct Timer<'a> {
    device: &'a Device,
    budget: Duration,
    /// The device's bytes and operations a second, where a workload is measured against them.
    copy: Option<f64>,
    peak: Option<f64>,
}

impl<'a> Timer<'a> {
    pub fn new(device: &'a Device, workloads: &[Workload], budget: Duration) -> Result<Self> {
        // A GPU needs far more values than a CPU does to keep it busy.
        let few = if device.info().is_cpu() || device.info().is_software() { 32 } else { 1 };
        let (copy, spin) = (Workload::named("copy-16m")?, Workload::named("arithmetic")?);
        let spin = spin.clone().sized(spin.size().1 / few);
        let best = |own: Workload, work: fn(&Workload) -> Option<f64>| -> Result<_> {
            let wanted =
                work(&own).filter(|_| workloads.iter().any(|workload| work(workload).is_some()));
            wanted.map(|work| Ok(work / own.time(device, budget / 2)?.seconds)).transpose()
        };
        Ok(Self {
            device,
            budget,
            copy: best(copy, Workload::bytes)?,
            peak: best(spin, Workload::operations)?,
        })
    }

    pub fn time(&self, workload: &Workload) -> Result<Row> {
        let &Self { device, budget, copy, peak } = self;
        let timing = workload.time(device, budget)?;
        let [bytes, operations] =
            [workload.bytes(), workload.operations()].map(|work| Some(work? / timing.seconds));
        Ok(Row {
            name: workload.to_string(),
            device: device.info().clone(),
            seconds: timing.seconds,
            dispatches: timing.dispatches,
            bytes_per_second: bytes,
            copy_bytes_per_second: bytes.and(copy),
            copy_share: bytes.zip(copy).map(|(rate, best)| rate / best),
            operations_per_second: operations,
            peak_operations_per_second: operations.and(peak),
            arithmetic_share: operations.zip(peak).map(|(rate, best)| rate / best),
            kernels: timing.kernels,
        })
    }
}

pub fn run(devices: &[Device], workloads: &[Workload], budget: Duration, json: bool) -> Result<()> {
    let timers = devices.iter().map(|device| Timer::new(device, workloads, budget));
    let (timers, mut rows) = (timers.collect::<Result<Vec<_>>>()?, Vec::new());
    for workload in workloads.iter().progress() {
        for timer in &timers {
            rows.push(timer.time(workload)?);
        }
    }
    if json {
        return output::json(&rows);
    }
    output::table(&HEADER, rows.iter().flat_map(|row| lines(row, &rows)))?;
    devices.iter().try_for_each(super::introduce)
}

/// A row's own line, then one for each kernel.
pub fn lines(row: &Row, all: &[Row]) -> Vec<Vec<String>> {
    let cpu = all.iter().find(|other| other.name == row.name && other.device.is_cpu());
    let cpu = cpu.filter(|_| !row.device.is_cpu());
    let mut own = vec![
        row.name.clone(),
        devices::kind(&row.device).into(),
        output::duration(row.seconds),
        row.dispatches.to_string(),
        cpu.map_or(String::new(), |cpu| super::faster(&row.device, row.seconds, cpu.seconds)),
    ];
    for (rates, unit) in [
        (row.bytes_per_second.zip(row.copy_bytes_per_second), "GB/s"),
        (row.operations_per_second.zip(row.peak_operations_per_second), "GFLOP/s"),
    ] {
        own.extend(rates.into_iter().flat_map(|(rate, best)| {
            [
                format!("{:.1} {unit}", rate / 1e9),
                format!("{:.0}% of {:.1}", 100.0 * rate / best, best / 1e9),
            ]
        }));
    }
    let kernel = |Kernel { name, dispatches, seconds }: &Kernel| {
        vec![format!("  {name}"), String::new(), output::duration(*seconds), dispatches.to_string()]
    };
    [own].into_iter().chain(row.kernels.iter().map(kernel)).collect()
}
