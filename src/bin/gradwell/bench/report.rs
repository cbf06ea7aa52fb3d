//! `--report`: the check, the sweep and every workload, as one Markdown page.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gradwell::Device;
use gradwell::diagnostics::{self, Outcome, Sweep, Workload};
use indicatif::ProgressIterator;

use super::markdown::Page;
use super::{rates, tuning};
use crate::{devices, output};

/// The times from the start after which no column of the sweep is begun, and no workload. They keep the whole
/// under five minutes on a slow device.
const SWEEP_ENDS: Duration = Duration::from_secs(130);
const WORKLOADS_END: Duration = Duration::from_secs(255);

struct Report {
    page: Page,
    /// With the sweep's row, once that is kept.
    device: Device,
    budget: Duration,
    start: Instant,
    failures: Vec<String>,
}

/// A part that fails says so on the page, and the others still run.
pub fn run(path: &Path, budget: Duration, json: bool) -> Result<()> {
    output::check_writable(path, &[])?;
    let (start, device) = (Instant::now(), Device::gpu()?);
    let page = Page::new(&format!("gradwell {} on {}", env!("CARGO_PKG_VERSION"), device.info()));
    let mut report = Report { page, device, budget, start, failures: Vec::new() };
    type Part = fn(&mut Report) -> Result<()>;
    let parts: [(&str, Part); 4] = [
        ("Device", Report::facts),
        ("Check", Report::check),
        ("Sweep", Report::sweep),
        ("Workloads", Report::workloads),
    ];
    for (index, (title, part)) in parts.into_iter().enumerate() {
        output::note(format_args!("{} of {}: {}", index + 1, parts.len(), title.to_lowercase()));
        report.page.heading(title);
        if let Err(error) = part(&mut report) {
            report.page.paragraph(&format!("FAILED: {error:#}"));
            report.failures.push(format!("{error:#}"));
        }
        // If a driver takes the process down later, what is known so far stays.
        diagnostics::write_text(path, report.page.text())?;
    }
    let (seconds, passed) = (start.elapsed().as_secs_f64(), report.failures.is_empty());
    match json {
        true => output::json(
            &serde_json::json!({"device": report.device.info(), "passed": passed, "seconds": seconds}),
        )?,
        false => output::print(format_args!("wrote {} in {seconds:.0} s", path.display()))?,
    }
    ensure!(passed, "{}", report.failures.join("; "));
    Ok(())
}

impl Report {
    fn facts(&mut self) -> Result<()> {
        let host = [
            ("system", format!("{} on {}", std::env::consts::OS, std::env::consts::ARCH)),
            ("CPU", Device::cpu().info().name().into()),
            ("adapter", devices::kind(self.device.info()).into()),
        ];
        let facts = host.into_iter().chain(diagnostics::facts(&self.device)?);
        self.page.table(&["topic", "fact"], facts.map(|(topic, fact)| vec![topic.into(), fact]));
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        let outcomes: Vec<Outcome> =
            diagnostics::check(&self.device).progress().collect::<Result<_, _>>()?;
        let failed = Vec::from_iter(outcomes.iter().filter(|outcome| !outcome.passed));
        self.page.paragraph(&format!(
            "{} of {} cases pass.",
            outcomes.len() - failed.len(),
            outcomes.len()
        ));
        if !failed.is_empty() {
            let line =
                |outcome: &&Outcome| vec![outcome.name.clone(), format!("{:.1e}", outcome.error)];
            self.page.table(&["case", "differs by"], failed.iter().map(line));
        }
        ensure!(failed.is_empty(), "{} cases differ from the CPU backend", failed.len());
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        if !self.failures.is_empty() {
            self.page.paragraph("Not run, since the check did not pass.");
            return Ok(());
        }
        let (mut sweep, mut columns) = (Sweep::new(&self.device, self.budget)?, Vec::new());
        for _ in (0..sweep.len()).progress().take_while(|_| self.start.elapsed() < SWEEP_ENDS) {
            columns.extend(sweep.next().transpose()?);
        }
        self.page.table(&tuning::SWEEP_HEADER, columns.iter().map(tuning::sweep_line));
        if sweep.len() > 0 {
            self.page
                .paragraph(&format!("There was no time for the last {} columns.", sweep.len()));
        }
        self.page.paragraph("The adapter's row for the tile table:");
        self.page.code(&tuning::row(&sweep));
        tuning::keep(&sweep)?;
        self.device = sweep.device();
        Ok(())
    }

    fn workloads(&mut self) -> Result<()> {
        let (cpu, mut rows) = (Device::cpu(), Vec::new());
        let workloads =
            Vec::from_iter(Workload::all().into_iter().map(|one| one.fitted(&self.device)));
        if self.device.info().is_software() {
            self.page.paragraph("A software adapter's times say nothing about a GPU, so its workloads are made smaller.");
        }
        let timer = |device| rates::Timer::new(device, &workloads, self.budget);
        let timers = [timer(&self.device)?, timer(&cpu)?];
        let mut left = workloads.iter().progress();
        let mut time_all = || -> Result<()> {
            while (rows.is_empty() || self.start.elapsed() < WORKLOADS_END)
                && let Some(workload) = left.next()
            {
                timers
                    .iter()
                    .try_for_each(|timer| timer.time(workload).map(|row| rows.push(row)))?;
            }
            Ok(())
        };
        let outcome = time_all();
        self.page.table(&rates::HEADER, rows.iter().flat_map(|row| rates::lines(row, &rows)));
        let left = Vec::from_iter(left.map(Workload::to_string));
        if !left.is_empty() {
            self.page.paragraph(&format!("Not timed: {}.", left.join(", ")));
        }
        outcome
    }
}
