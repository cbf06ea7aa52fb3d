//! Compiles each workload's kernels, and names them between the statistics that the driver prints.
//! `scripts/shader-stats` runs it.

use gradwell::diagnostics::{Workload, compile};

struct Names;

impl log::Log for Names {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("gradwell")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            eprintln!("{}", record.args());
        }
    }

    fn flush(&self) {}
}

fn main() -> anyhow::Result<()> {
    log::set_logger(&Names).expect("the only logger");
    log::set_max_level(log::LevelFilter::Debug);
    for name in
        ["adam-16m", "mlp-small", "mlp-wide", "mlp-deep", "pass-dense", "pass-sparse", "saga-epoch"]
    {
        eprintln!("workload {name}");
        let workload = Workload::named(name)?;
        let size = workload.size().1.min(1 << 14);
        compile(Some(&workload.sized(size)))?;
    }
    eprintln!("workload check");
    Ok(compile(None)?)
}
