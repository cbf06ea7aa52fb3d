//! Checking and timing a device.

use std::collections::BTreeMap;
use std::time::Duration;

use gradwell::Device;
use gradwell::diagnostics::{self, Workload};
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::JsValue;

use crate::failure::{Failure, Result};
use crate::host::{Job, report_progress};
use crate::output::to_js;

/// That of the largest standard workload.
const MAX_SIZE: usize = 1 << 24;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckOptions {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BenchmarkOptions {
    workload: String,
    size: Option<usize>,
    seconds: Option<f64>,
}

pub fn check(device: &Device, job: &Job) -> Result<JsValue> {
    let CheckOptions {} = job.read_options()?;
    // The module with no GPU backend thereby leaves out the cases.
    if cfg!(not(feature = "gpu")) || device.info().is_cpu() {
        return Err(Failure::input(
            "check compares a GPU with the CPU backend, and this session is on the CPU",
        ));
    }
    let facts = BTreeMap::from_iter(
        diagnostics::facts(device)?.into_iter().filter(|(_, fact)| !fact.is_empty()),
    );
    let outcomes = diagnostics::check(device);
    let total = outcomes.len();
    let mut cases = Vec::new();
    for outcome in outcomes {
        cases.push(outcome?);
        report_progress(to_js(&json!({"done": cases.len(), "total": total})));
    }
    #[derive(serde::Serialize)]
    struct Report {
        passed: bool,
        cases: Vec<diagnostics::Outcome>,
        facts: BTreeMap<&'static str, String>,
    }
    // JSON would lose the infinite error of a case that gave NaN.
    Ok(to_js(&Report { passed: cases.iter().all(|case| case.passed), cases, facts }))
}

pub fn benchmark(device: &Device, job: &Job) -> Result<JsValue> {
    let options: BenchmarkOptions = job.read_options()?;
    if options.size.is_some_and(|size| size > MAX_SIZE) {
        return Err(Failure::input(format!(
            "invalid option size: it is past the limit of {MAX_SIZE}"
        )));
    }
    let workload = Workload::named(&options.workload)?;
    let workload = options
        .size
        .map_or_else(|| workload.clone().scaled_for(device), |size| workload.clone().sized(size));
    let budget = Duration::try_from_secs_f64(options.seconds.unwrap_or(0.5))
        .map_err(|_| Failure::input("invalid option seconds: it must be from 0 to 1e18"))?;
    let timing = workload.time(device, budget)?;
    Ok(to_js(&json!({
        "workload": workload.to_string(),
        "size": workload.size().1,
        "seconds": timing.seconds,
        "dispatches": timing.dispatches,
    })))
}
