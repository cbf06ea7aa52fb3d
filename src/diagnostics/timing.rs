//! Timing a workload.

use std::time::{Duration, Instant};

use super::Workload;
use crate::{Device, Result};

/// A sample holds steps enough to last this long, so that the wait at its end is a small part.
const SAMPLE: Duration = Duration::from_millis(40);
const LEAST_SAMPLES: usize = 5;

/// The cost of one step.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The median over the samples, by the host's clock.
    pub seconds: f64,
    /// Kernel launches.
    pub dispatches: u64,
}

impl Workload {
    /// Warms the workload up, then times it for about `budget`.
    pub fn time(&self, device: &Device, budget: Duration) -> Result<Timing> {
        self.with(device, |run| {
            let mut timed = |steps| {
                let start = Instant::now();
                run(steps).map(|()| start.elapsed())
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
            Ok(Timing {
                seconds: samples[samples.len() / 2].as_secs_f64() / steps as f64,
                dispatches: device.counters().since(&before).dispatches
                    / (steps * samples.len() as u64),
            })
        })?
    }
}
