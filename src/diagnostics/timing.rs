//! Timing a workload.

use std::time::{Duration, Instant};

use super::Workload;
use super::steps::repeat;
use crate::{Device, Result};

/// A sample holds steps enough to last this long, so that the wait at its end is a small part.
const SAMPLE: Duration = Duration::from_millis(40);
const LEAST_SAMPLES: usize = 5;
/// The most steps whose kernels are timed one by one.
const PROFILED: u64 = 16;

/// The cost of one step.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The median over the samples, by the host's clock.
    pub seconds: f64,
    /// Kernel launches.
    pub dispatches: u64,
    /// In the order of their first launch. Empty on an adapter without timestamps or past some 500
    /// launches, and for a solve.
    pub kernels: Vec<Kernel>,
}

/// One kernel's part of a step: by timestamp queries on a GPU, and by the host's clock on the CPU.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Kernel {
    /// The operation and, on a GPU, the shader.
    pub name: String,
    /// Its launches in a step.
    pub dispatches: u64,
    /// Their mean time together.
    pub seconds: f64,
}

impl Workload {
    /// Warms the workload up, then times it for about `budget`.
    pub fn time(&self, device: &Device, budget: Duration) -> Result<Timing> {
        self.lend(device, |stream, step| {
            let mut timed = |steps| {
                let start = Instant::now();
                repeat(stream, steps, step).map(|()| start.elapsed())
            };
            timed(1)?;
            let mut steps = 1;
            while timed(steps)? < SAMPLE {
                steps *= 2;
            }
            let (start, before, mut samples) = (Instant::now(), device.counters(), Vec::new());
            while samples.len() < LEAST_SAMPLES || start.elapsed() < budget {
                samples.push(timed(steps)?);
            }
            samples.sort_unstable();
            let dispatches =
                device.counters().since(&before).dispatches / (steps * samples.len() as u64);
            // A stopwatch has room for some 500 kernels.
            let profiled = steps.min(PROFILED).min(500 / dispatches.max(1)).max(1);
            let laps = stream.profile(|stream| repeat(stream, profiled, step))?;
            let seconds = samples[samples.len() / 2].as_secs_f64() / steps as f64;
            Ok(Timing { seconds, dispatches, kernels: by_kernel(laps, profiled) })
        })?
    }
}

fn by_kernel(laps: Vec<(String, f64)>, steps: u64) -> Vec<Kernel> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for (name, seconds) in laps {
        let seconds = seconds / steps as f64;
        match kernels.iter_mut().find(|kernel| kernel.name == name) {
            Some(kernel) => {
                (kernel.dispatches, kernel.seconds) =
                    (kernel.dispatches + 1, kernel.seconds + seconds)
            }
            None => kernels.push(Kernel { name, dispatches: 1, seconds }),
        }
    }
    kernels.iter_mut().for_each(|kernel| kernel.dispatches = kernel.dispatches.div_ceil(steps));
    kernels
}
