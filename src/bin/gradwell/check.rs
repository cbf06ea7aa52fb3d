//! `gradwell check`.

use anyhow::{Result, bail, ensure};
use gradwell::Device;
use gradwell::diagnostics::{Outcome, check};
use indicatif::ProgressIterator;

use crate::devices::Choice;
use crate::{BadInput, Global, output};

pub fn run(global: &Global) -> Result<()> {
    if global.device == Choice::Cpu {
        bail!(BadInput(
            "check compares a wgpu adapter with the CPU backend: leave out --device cpu".into()
        ));
    }
    let device = Device::gpu()?;
    let outcomes: Vec<Outcome> = check(&device).progress().collect::<Result<_, _>>()?;
    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    if global.json {
        output::json(
            &serde_json::json!({"device": device.info(), "passed": failed == 0, "cases": outcomes}),
        )?;
    } else {
        let row = |outcome: &Outcome| {
            let verdict = if outcome.passed { "ok" } else { "FAILED" };
            vec![outcome.name.clone(), format!("{:.1e}", outcome.error), verdict.into()]
        };
        output::table(&["case", "difference", ""], outcomes.iter().map(row))?;
        let (passed, all) = (outcomes.len() - failed, outcomes.len());
        output::print(format_args!("{passed} of {all} cases pass on {}", device.info()))?;
    }
    ensure!(failed == 0, "{failed} cases differ from the CPU backend");
    Ok(())
}
