//! `gradwell bench`.

mod markdown;
mod rates;
mod report;
mod tuning;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use gradwell::diagnostics::Workload;
use gradwell::{Device, DeviceInfo, Precision};

use crate::devices::{self, Choice};
use crate::{BadInput, Global, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// RULE-16m, RULE-200x1000, mlp-small, mlp-wide, mlp-deep, pass-dense, pass-sparse, saga-epoch,
    /// logistic-dense, logistic-sparse, copy-16m or arithmetic [default: both sizes of Adam,
    /// mlp-small and mlp-wide]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The values in each tensor, or a linear model's rows
    #[arg(long, value_name = "N")]
    size: Option<usize>,
    /// The tensors in an update
    #[arg(long, value_name = "N")]
    tensors: Option<usize>,
    /// A network's features, hidden widths and classes, such as 784,256,10
    #[arg(long, value_delimiter = ',')]
    widths: Option<Vec<usize>>,
    /// The batch size of a network or of SAGA
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// A network's: f32 or mixed. The CPU backend keeps to f32
    #[arg(long, value_name = "NAME", default_value_t = Precision::F32)]
    precision: Precision,
    /// How long each timing lasts [default: 1; with --sweep, --crossover or --report, 0.2]
    #[arg(long, value_name = "X")]
    seconds: Option<f64>,
    /// Time every variant of the kernels, and keep the fastest for this adapter
    #[arg(long, conflicts_with_all = ["names", "size", "tensors", "widths", "batch", "precision", "crossover"])]
    sweep: bool,
    /// Find the size of each workload from which the GPU is faster than the CPU backend
    #[arg(long)]
    crossover: bool,
    /// Run check, the sweep and every workload, and write a Markdown page for a bug report
    #[arg(long, value_name = "FILE", conflicts_with_all = ["names", "size", "tensors", "widths", "batch", "precision", "crossover", "sweep"])]
    report: Option<PathBuf>,
}

impl Arguments {
    fn workloads(&self) -> Result<Vec<Workload>> {
        let standard = Workload::STANDARD.map(String::from);
        let mut workloads = Vec::new();
        for name in if self.names.is_empty() { &standard[..] } else { &self.names } {
            let mut workload = Workload::named(name)?;
            let mut size = self.size;
            match &mut workload {
                Workload::Update { tensors, .. } => *tensors = self.tensors.unwrap_or(*tensors),
                Workload::Saga { batch, .. } => *batch = self.batch.unwrap_or(*batch),
                Workload::Mlp { widths, precision, .. } => {
                    self.widths.iter().for_each(|given| widths.clone_from(given));
                    (size, *precision) = (self.batch, self.precision);
                }
                _ => {}
            }
            let workload = size.into_iter().fold(workload, Workload::sized);
            if !workloads.contains(&workload) {
                workloads.push(workload);
            }
        }
        Ok(workloads)
    }
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let (workloads, tunes) = (
        arguments.workloads()?,
        arguments.sweep || arguments.crossover || arguments.report.is_some(),
    );
    let seconds = arguments.seconds.unwrap_or(if tunes { 0.2 } else { 1.0 });
    let Ok(budget) = Duration::try_from_secs_f64(seconds) else {
        bail!(BadInput(format!("--seconds is {seconds:?}, and must be from 0 to 1e18")));
    };
    if arguments.precision != Precision::F32 && global.device != Choice::Gpu {
        output::note("the CPU backend keeps to f32, whatever the precision");
    }
    match (global.device.resolved()?, tunes) {
        (Choice::Cpu, true) => {
            bail!(BadInput(
                "--sweep, --crossover and --report time a wgpu adapter, and the device is cpu"
                    .into()
            ))
        }
        (_, true) if global.device_memory.is_some() => {
            bail!(BadInput("--sweep, --crossover and --report take no --device-memory".into()))
        }
        (_, true) => match &arguments.report {
            Some(path) => report::run(path, budget, global.json),
            None if arguments.sweep => tuning::sweep(&Device::gpu()?, budget, global.json),
            None => tuning::crossover(&Device::gpu()?, &workloads, budget, global.json),
        },
        (choice, false) => {
            let devices = open(choice)?.into_iter().map(|device| global.budgeted(device));
            rates::run(&devices.collect::<Result<Vec<_>>>()?, &workloads, budget, global.json)
        }
    }
}

fn open(choice: Choice) -> Result<Vec<Device>> {
    Ok(match choice {
        Choice::Auto => match Device::gpu() {
            Err(none @ gradwell::Error::NoAdapter(_)) => {
                output::note(format_args!("{none}; timing the CPU backend alone"));
                vec![Device::cpu()]
            }
            gpu => vec![gpu?, Device::cpu()],
        },
        one => vec![one.open(&gradwell::Ranks::default())?],
    })
}

/// Which of two devices is faster, and by how much, from the seconds that each takes.
fn faster(adapter: &DeviceInfo, on_adapter: f64, on_cpu: f64) -> String {
    let (name, ratio) = match on_adapter < on_cpu {
        true => (devices::kind(adapter), on_cpu / on_adapter),
        false => ("CPU", on_adapter / on_cpu),
    };
    format!("{name}, by {ratio:.*} ×", usize::from(ratio < 10.0) + usize::from(ratio < 2.0))
}

fn introduce(device: &Device) -> Result<()> {
    let info = device.info();
    let caveat = if info.is_software() { "; its times say nothing about a GPU" } else { "" };
    output::print(format_args!("{}: {}{caveat}", devices::kind(info), info.name()))
}
