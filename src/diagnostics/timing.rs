//! Timing a workload.

use std::time::Duration;

use web_time::Instant;

use super::Workload;
use super::setup::run_steps;
use crate::{Device, Result};

/// A sample holds enough steps to last this long, so that the wait at its end is a small part.
const MIN_SAMPLE_TIME: Duration = Duration::from_millis(40);
const MIN_SAMPLES: usize = 5;
/// The most steps whose kernels are timed one by one.
const MAX_PROFILED_STEPS: u64 = 16;
/// The profiler has timestamp queries for about this many launches.
const MAX_PROFILED_DISPATCHES: u64 = 500;

/// The cost of one step.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The median over the samples, by the host's clock.
    pub seconds: f64,
    /// The number of kernel launches.
    pub dispatches: u64,
    /// The kernels, in order of first launch. Empty for a solve, on an adapter without timestamps, and
    /// past about 500 launches.
    pub kernels: Vec<Kernel>,
}

/// One kernel's part of a step: by timestamp queries on a GPU, and by the host's clock on the CPU.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Kernel {
    /// The operation and, on a GPU, the shader.
    pub name: String,
    /// Its launches in a step.
    pub dispatches: u64,
    /// Its mean total time in a step.
    pub seconds: f64,
}

impl Workload {
    /// Warms the workload up, then times it for about `budget`.
    pub fn time(&self, device: &Device, budget: Duration) -> Result<Timing> {
        self.with_step(device, |stream, step| {
            let mut timed = |steps| {
                let start = Instant::now();
                run_steps(stream, steps, step).map(|()| start.elapsed())
            };
            timed(1)?;
            let mut steps = 1;
            while timed(steps)? < MIN_SAMPLE_TIME {
                steps *= 2;
            }
            let start = Instant::now();
            let before = device.counters();
            let mut samples = Vec::new();
            while samples.len() < MIN_SAMPLES || start.elapsed() < budget {
                samples.push(timed(steps)?);
            }
            samples.sort_unstable();
            let dispatches =
                device.counters().since(&before).dispatches / (steps * samples.len() as u64);
            let profiled_steps = steps
                .min(MAX_PROFILED_STEPS)
                .min(MAX_PROFILED_DISPATCHES / dispatches.max(1))
                .max(1);
            let launches = stream.profile(|stream| run_steps(stream, profiled_steps, step))?;
            let seconds = samples[samples.len() / 2].as_secs_f64() / steps as f64;
            Ok(Timing { seconds, dispatches, kernels: group_by_kernel(launches, profiled_steps) })
        })?
    }
}

fn group_by_kernel(launches: Vec<(String, f64)>, steps: u64) -> Vec<Kernel> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for (name, seconds) in launches {
        let seconds = seconds / steps as f64;
        match kernels.iter_mut().find(|kernel| kernel.name == name) {
            Some(kernel) => {
                kernel.dispatches += 1;
                kernel.seconds += seconds;
            }
            None => kernels.push(Kernel { name, dispatches: 1, seconds }),
        }
    }
    kernels.iter_mut().for_each(|kernel| kernel.dispatches = kernel.dispatches.div_ceil(steps));
    kernels
}
