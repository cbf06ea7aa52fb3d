//! Timing a pass over streamed data, beside its upload alone and its arithmetic alone.

use web_time::Instant;

use super::Shape;
use super::synthetic::{problem_data, ridge_objective};
use crate::device::Stream;
use crate::linear::{DesignMatrix, MemoryNeeds};
use crate::objective::{Certifiable, Smooth};
use crate::{Device, Loss, Result};

/// Median times, in seconds, of the full gradient of logistic regression.
#[derive(Clone, Copy, Debug)]
pub struct StreamedPass {
    /// The gradient, with all the data on the device.
    pub compute: f64,
    /// The upload of every shard, with no gradient.
    pub upload: f64,
    /// The gradient, with a memory budget of a quarter of the data.
    pub streamed: f64,
}

impl StreamedPass {
    /// Times the three in turn, `samples` times after one warm-up.
    pub fn time(device: &Device, shape: Shape, samples: usize) -> Result<Self> {
        let problem = problem_data(shape.dataset(Loss::Logistic)?, Loss::Logistic);
        let small_device = device.with_memory_budget((shape.bytes() / 4.0) as u64)?;
        let resident_design = DesignMatrix::upload(device, &problem, None)?;
        let paged_design =
            DesignMatrix::upload(&small_device, &problem, Some(MemoryNeeds::BASELINE))?;
        let resident_stream = &mut device.stream();
        let paged_stream = &mut small_device.stream();
        let mut resident = ridge_objective(&resident_design, resident_stream)?;
        let mut paged = ridge_objective(&paged_design, paged_stream)?;
        let [resident_x, resident_gradient] = resident.space().vectors()?;
        let [paged_x, paged_gradient] = paged.space().vectors()?;
        let mut times = Vec::new();
        for _ in 0..=samples {
            times.push(Self {
                compute: seconds(resident_stream, |stream| {
                    resident.gradient_at(stream, &resident_x, true, &resident_gradient)
                })?,
                upload: seconds(paged_stream, |stream| {
                    let mut shards = paged_design.shards.iter();
                    shards.try_for_each(|shard| stream.page_in(&shard.entries).map(drop))
                })?,
                streamed: seconds(paged_stream, |stream| {
                    paged.gradient_at(stream, &paged_x, true, &paged_gradient)
                })?,
            });
        }
        let median = |field: fn(&Self) -> f64| {
            let mut values = Vec::from_iter(times.iter().map(field));
            // The warm-up stays first.
            values[1..].sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Ok(Self {
            compute: median(|time| time.compute),
            upload: median(|time| time.upload),
            streamed: median(|time| time.streamed),
        })
    }
}

fn seconds(
    stream: &mut Stream,
    record: impl FnOnce(&mut Stream) -> Result<()> + Send,
) -> Result<f64> {
    let start = Instant::now();
    stream.run(|stream| record(stream).and_then(|()| stream.finish()))?;
    Ok(start.elapsed().as_secs_f64())
}
