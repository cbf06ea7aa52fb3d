//! Finding the size at which a GPU overtakes the CPU backend.

use std::time::Duration;

use super::Workload;
use crate::{Device, Result};

/// The search ends once a step takes this many seconds on either device.
const LONGEST: f64 = 0.25;

/// One workload at growing sizes on two devices.
#[derive(Debug, serde::Serialize)]
pub struct Crossover {
    /// The workload.
    pub name: String,
    /// What a size counts.
    pub unit: &'static str,
    /// Each size that was timed.
    pub points: Vec<Point>,
    /// The size from which the GPU stays the faster, if there is one.
    pub size: Option<usize>,
}

/// The seconds of a step at one size.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Point {
    /// The size.
    pub size: usize,
    /// On the GPU.
    pub gpu_seconds: f64,
    /// On the CPU backend.
    pub cpu_seconds: f64,
}

impl Workload {
    /// Times sizes that grow fourfold, until the GPU is twice as fast or they are too large.
    pub fn crossover(&self, gpu: &Device, budget: Duration) -> Result<Crossover> {
        let ((unit, own), cpu, mut points) = (self.size(), Device::cpu(), Vec::new());
        let (least, most) = match self {
            Self::Mlp { .. } => (1, own.max(1 << 16)),
            Self::Update { tensors, .. } => (16, own.max((1 << 24) / tensors.max(&1))),
            _ => (256, own),
        };
        for size in std::iter::successors(Some(least.min(own)), |&size| {
            (size < most).then(|| most.min(4 * size))
        }) {
            let time =
                |device| self.clone().sized(size).time(device, budget).map(|timing| timing.seconds);
            let (gpu_seconds, cpu_seconds) = (time(gpu)?, time(&cpu)?);
            points.push(Point { size, gpu_seconds, cpu_seconds });
            if 2.0 * gpu_seconds < cpu_seconds || gpu_seconds.max(cpu_seconds) > LONGEST {
                break;
            }
        }
        Ok(Crossover { name: self.to_string(), unit, size: overtaking(&points), points })
    }
}

/// Between two sizes, the logarithm of the ratio is taken to be straight in that of the size.
fn overtaking(points: &[Point]) -> Option<usize> {
    let lead = |point: &Point| (point.cpu_seconds / point.gpu_seconds).ln();
    let Some(behind) = points.iter().rposition(|point| lead(point) <= 0.0) else {
        return points.first().map(|point| point.size);
    };
    let (behind, ahead) = (&points[behind], points.get(behind + 1)?);
    let share = lead(behind) / (lead(behind) - lead(ahead));
    Some((behind.size as f64 * (ahead.size as f64 / behind.size as f64).powf(share)).round()
        as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_crossing_is_interpolated() {
        let found = |gpu: &[f64]| {
            let point =
                |(&gpu_seconds, size)| Point { size, gpu_seconds, cpu_seconds: size as f64 };
            overtaking(&gpu.iter().zip([4, 16, 64, 256]).map(point).collect::<Vec<_>>())
        };
        assert_eq!(found(&[100.0; 4]), Some(100));
        assert_eq!(found(&[1.0, 32.0, 32.0]), Some(32));
        assert_eq!((found(&[1.0, 2.0]), found(&[1.0, 17.0])), (Some(4), None));
    }
}
