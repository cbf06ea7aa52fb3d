//! `gradwell bench`.

use std::time::Duration;

use anyhow::{Result, bail};
use gradwell::diagnostics::Workload;
use gradwell::{Device, DeviceInfo};
use indicatif::ProgressIterator;

use crate::devices::{self, Choice};
use crate::{BadInput, Global, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// mlp-small, mlp-wide, copy-16m, RULE-16m or RULE-200x1000 [default: both MLPs and both
    /// sizes of Adam]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The values in each tensor of an update or a copy
    #[arg(long, value_name = "N")]
    size: Option<usize>,
    /// The tensors in an update
    #[arg(long, value_name = "N")]
    tensors: Option<usize>,
    /// A network's features, hidden widths and classes, such as 784,256,10
    #[arg(long, value_delimiter = ',')]
    widths: Option<Vec<usize>>,
    /// A network's batch size
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// How long to time each workload on each device
    #[arg(long, value_name = "X", default_value_t = 1.0)]
    seconds: f64,
}

#[derive(serde::Serialize)]
struct Row {
    name: String,
    device: DeviceInfo,
    seconds: f64,
    dispatches: u64,
    bytes_per_second: Option<f64>,
    copy_bytes_per_second: Option<f64>,
    copy_share: Option<f64>,
}

impl Arguments {
    fn workloads(&self) -> Result<Vec<Workload>> {
        let standard = Workload::STANDARD.map(String::from);
        let mut workloads = Vec::new();
        for name in if self.names.is_empty() { &standard[..] } else { &self.names } {
            let workload = match Workload::named(name)? {
                Workload::Copy { len } => Workload::Copy { len: self.size.unwrap_or(len) },
                Workload::Update { rule, tensors, len } => Workload::Update {
                    rule,
                    tensors: self.tensors.unwrap_or(tensors),
                    len: self.size.unwrap_or(len),
                },
                Workload::Mlp { widths, batch } => Workload::Mlp {
                    widths: self.widths.clone().unwrap_or(widths),
                    batch: self.batch.unwrap_or(batch),
                },
            };
            if !workloads.contains(&workload) {
                workloads.push(workload);
            }
        }
        Ok(workloads)
    }
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let workloads = arguments.workloads()?;
    let Ok(budget) = Duration::try_from_secs_f64(arguments.seconds) else {
        bail!(BadInput(format!(
            "--seconds is {:?}, and must be from 0 to 1e18",
            arguments.seconds
        )));
    };
    let mut rows = Vec::new();
    for device in open(global.device)? {
        let copy = Workload::named("copy-16m")?;
        let mut copy_rate = None;
        if workloads.iter().any(|workload| workload.bytes().is_some()) {
            let seconds = copy.time(&device, budget / 2)?.seconds;
            copy_rate = copy.bytes().map(|bytes| bytes / seconds);
        }
        for (index, workload) in workloads.iter().enumerate().progress() {
            let timing = workload.time(&device, budget)?;
            let rate = workload.bytes().map(|bytes| bytes / timing.seconds);
            let row = Row {
                name: workload.to_string(),
                device: device.info().clone(),
                seconds: timing.seconds,
                dispatches: timing.dispatches,
                bytes_per_second: rate,
                copy_bytes_per_second: rate.and(copy_rate),
                copy_share: rate.zip(copy_rate).map(|(rate, copy)| rate / copy),
            };
            rows.push((index, row));
        }
    }
    rows.sort_by_key(|&(index, _)| index);
    let rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
    if global.json { output::json(&rows) } else { print(&rows) }
}

fn open(choice: Choice) -> Result<Vec<Device>> {
    Ok(match choice.resolved()? {
        Choice::Auto => match Device::gpu() {
            Err(none @ gradwell::Error::NoAdapter(_)) => {
                output::note(format_args!("{none}; timing the CPU backend alone"));
                vec![Device::cpu()]
            }
            gpu => vec![gpu?, Device::cpu()],
        },
        one => vec![one.open()?],
    })
}

fn print(rows: &[Row]) -> Result<()> {
    let rate = |rate: f64| format!("{:.1} GB/s", rate / 1e9);
    let line = |row: &Row| {
        let cpu = rows.iter().find(|other| other.name == row.name && other.device.is_cpu());
        let gain = cpu.filter(|_| !row.device.is_cpu()).map(|cpu| cpu.seconds / row.seconds);
        let share = row.copy_share.zip(row.copy_bytes_per_second);
        vec![
            row.name.clone(),
            devices::kind(&row.device).into(),
            output::duration(row.seconds),
            row.dispatches.to_string(),
            gain.map_or(String::new(), |gain| format!("{gain:.3} ×")),
            row.bytes_per_second.map_or(String::new(), rate),
            share.map_or(String::new(), |(share, copy)| {
                format!("{:.0}% of {}", 100.0 * share, rate(copy))
            }),
        ]
    };
    let header =
        ["name", "device", "a step", "dispatches", "CPU's speed", "traffic", "copy bandwidth"];
    output::table(&header, rows.iter().map(line))?;
    for row in rows.iter().take_while(|row| row.name == rows[0].name) {
        let caveat =
            if row.device.is_software() { "; its times say nothing about a GPU" } else { "" };
        output::print(format_args!(
            "{}: {}{caveat}",
            devices::kind(&row.device),
            row.device.name()
        ))?;
    }
    Ok(())
}
