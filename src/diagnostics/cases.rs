//! Small jobs that between them launch every kernel.

use super::synthetic::{Problem, noise, noisy};
use crate::device::op::{Op, Operands};
use crate::{Activation, Average, Device, Loss, OptimizerState, Recipe, Result, Rule};

/// The arrays that a job leaves.
type Job = Box<dyn Fn(&Device) -> Result<Vec<Vec<f32>>>>;

pub(crate) struct Case {
    pub name: String,
    pub run: Job,
}

pub(crate) fn all() -> Vec<Case> {
    let mut cases = vec![Case { name: "drain".into(), run: Box::new(drain) }];
    for name in Rule::names() {
        cases.push(Case {
            name: name.into(),
            run: Box::new(move |device| update(device, name, false)),
        });
        let run = Box::new(move |device: &Device| update(device, name, true));
        cases.push(Case { name: format!("{name}, unaligned, with every option"), run });
    }
    let mut network =
        |widths: &'static [usize], activation: Activation, loss: Loss, rows: usize| {
            let run = Box::new(move |device: &Device| {
                let (loss, gradient) =
                    Problem::random(widths, activation, loss, rows)?.gradient(device)?;
                let layers = gradient.layers().map(|(w, b)| w.iter().chain(b).copied().collect());
                Ok(layers.chain([vec![loss as f32]]).collect())
            });
            cases
                .push(Case { name: format!("{widths:?}, {activation}, {loss}, {rows} rows"), run });
        };
    for activation in Activation::ALL {
        network(&[19, 37, 13, 5], activation, Loss::Softmax, 45);
    }
    for loss in Loss::FOR_NETWORKS {
        network(&[21, 7], Activation::Tanh, loss, 70);
        network(&[21, 18, 30], Activation::Tanh, loss, 70);
        network(&[9, 18, 61], Activation::Tanh, loss, 70);
    }
    // Enough tiles for the largest to be chosen on any device.
    network(&[705, 705, 705, 3], Activation::Tanh, Loss::Square, 705);
    cases.extend(super::solver_cases::all());
    cases
}

fn drain(device: &Device) -> Result<Vec<Vec<f32>>> {
    let mut stream = device.stream();
    let (from, to) = (noisy(device, &mut stream, 600, 1)?, noisy(device, &mut stream, 600, 2)?);
    stream.record(Op::Drain { from: from.span(3..520), to: to.span(50..567) })?;
    Ok(vec![stream.read(&[from.all(), to.all()])?.wait()?])
}

/// Steps of two tensors in one buffer, then a pruning of their state.
fn update(device: &Device, rule: &str, options: bool) -> Result<Vec<Vec<f32>>> {
    const LEN: usize = 2600;
    let mut recipe = Recipe::new(Rule::named(rule)?.lr(0.05).weight_decay(0.01));
    if options {
        recipe = recipe.gradient_scale(0.5).clip_value(0.4).clip_norm(5.0).skip_non_finite(true);
        recipe = recipe.average(Average::tail(1)).zero_gradients(true);
    }
    let ranges = if options { [1..2101, 2103..2598] } else { [0..2100, 2104..2599] };
    let (mut stream, mut optimizer) =
        (device.stream(), OptimizerState::new(device.clone(), recipe)?);
    let ids = [optimizer.add(ranges[0].len())?, optimizer.add(ranges[1].len())?];
    let (values, gradient) = (noisy(device, &mut stream, LEN, 0)?, device.alloc(LEN)?);
    let mask = device.alloc(15)?;
    stream.write(mask.all(), &(0..15).map(|row| row % 3).collect::<Vec<u32>>())?;
    // RAdam's adaptive steps begin at the sixth.
    for step in 1..=8 {
        let mut drawn = noise(LEN, step);
        if options && step == 3 {
            drawn[2000] = f32::NAN;
        }
        stream.write(gradient.all(), &drawn)?;
        let given = ids.into_iter().zip(ranges.clone()).map(|(id, range)| {
            let (values, gradient) = (values.span(range.clone()), gradient.span(range));
            (id, Operands::Device { values, gradient, mask: options.then(|| mask.all()) })
        });
        optimizer.record(&mut stream, given.collect())?.done();
    }
    let mut arrays = vec![stream.read(&[values.all(), gradient.all()])?.wait()?];
    optimizer.select_rows(ids[0], 7, &[299, 0, 150, 150])?;
    arrays.extend(optimizer.snapshot()?.arrays.into_values());
    arrays.push(vec![optimizer.steps(ids[1])? as f32, optimizer.skipped()? as f32]);
    Ok(arrays)
}
