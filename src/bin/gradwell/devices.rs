//! `--device`, and `gradwell devices`.

use anyhow::Result;
use clap::ValueEnum;
use gradwell::files::Reader;
use gradwell::{Device, DeviceInfo, Ranks};

use crate::{BadInput, Global, output};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Choice {
    Auto,
    Gpu,
    Cpu,
}

impl Choice {
    /// With `GRADWELL_DEVICE` in place of `auto`.
    pub fn resolved(self) -> Result<Self> {
        let variable = std::env::var("GRADWELL_DEVICE").unwrap_or_default();
        if self != Self::Auto || variable.trim().is_empty() {
            return Ok(self);
        }
        let unknown =
            |_| BadInput(format!("GRADWELL_DEVICE: {variable:?} is not auto, gpu or cpu"));
        Ok(Self::from_str(variable.trim(), true).map_err(unknown)?)
    }

    pub fn open(self, ranks: &Ranks) -> Result<Device> {
        Ok(match self.resolved()? {
            Self::Gpu => ranks.gpu_device()?,
            Self::Cpu => Device::cpu(),
            Self::Auto => {
                let device = ranks.auto_device()?;
                let why = if device.info().is_cpu() { "no hardware GPU found; " } else { "" };
                output::note(format_args!("{why}using {}", device.info()));
                device
            }
        })
    }
}

impl Global {
    pub fn open(&self) -> Result<Device> {
        self.budgeted(self.device.open(&self.ranks)?)
    }

    pub fn budgeted(&self, device: Device) -> Result<Device> {
        Ok(self
            .device_memory
            .map_or(Ok(device.clone()), |bytes| device.with_memory_budget(bytes))?)
    }

    /// A budget says that the data is large, and a mapped file takes no memory of its own.
    pub fn fit(&self, reader: Reader) -> Reader {
        let reader = reader.memory_map(self.device_memory.is_some());
        if self.distributed { reader.share(&self.ranks) } else { reader }
    }
}

pub fn kind(info: &DeviceInfo) -> &'static str {
    match (info.is_cpu(), info.is_software()) {
        (true, _) => "CPU",
        (false, true) => "software adapter",
        (false, false) => "GPU",
    }
}

pub fn run(global: &Global) -> Result<()> {
    global.device.resolved()?;
    let devices = Device::list();
    if global.json {
        return output::json(&devices);
    }
    let auto = devices.iter().position(|info| !info.is_software());
    let row = |(index, info): (usize, &DeviceInfo)| {
        let gpu = index == 0 && !info.is_cpu();
        let flags = [("auto", auto == Some(index)), ("gpu", gpu), ("cpu", info.is_cpu())];
        let flags: Vec<_> = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
        vec![info.name().into(), info.backend().into(), kind(info).into(), flags.join(", ")]
    };
    output::table(&["name", "backend", "kind", "--device"], devices.iter().enumerate().map(row))
}
