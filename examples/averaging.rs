//! What averaging does for SGD with steps C·t^−α (Bach and Moulines 2011), and momentum as a longer
//! step (Yuan, Ying and Sayed 2016). Writes `averaging.svg`.
//!
//! The loss is ½x², and each gradient has noise of variance 1. So C = 1 is the right constant, and no
//! method does better than an error of 1/(2t).

use gradwell::host::{Optimizer, Tensor};
use gradwell::plot::Chart;
use gradwell::{Average, Recipe, Result, Schedule, Sgd};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Independent runs, which are the values of one tensor.
const RUNS: usize = 500;
pub const STEPS: usize = 100_000;
/// Too small, right, and too large.
pub const CONSTANTS: [f64; 3] = [0.2, 1.0, 5.0];
pub const RATE: f64 = 2e-4;
pub const BETA: f64 = 0.9;

/// Steps, and the mean loss after them.
pub type Course = Vec<(f64, f64)>;

/// The course of the last iterate and of the mean of all, from x = 1.
pub fn descend(recipe: impl Into<Recipe>, steps: usize, seed: u64) -> Result<[Course; 2]> {
    let mut optimizer = Optimizer::new(recipe.into().average(Average::uniform()))?;
    let (id, mut random) = (optimizer.add(RUNS)?, Xoshiro256PlusPlus::seed_from_u64(seed));
    let (mut x, mut courses, mut due) = ([1.0_f32; RUNS], [Vec::new(), Vec::new()], 1.0);
    let loss = |x: &[f32]| x.iter().map(|&x| 0.5 * f64::from(x * x)).sum::<f64>() / RUNS as f64;
    for step in (1..=steps).map(|step| step as f64) {
        let gradient = x.map(|x| x + if random.random() { 1.0 } else { -1.0 });
        optimizer.step([Tensor::new(id, &mut x, &gradient)])?;
        if step >= due || step == steps as f64 {
            courses[0].push((step, loss(&x)));
            courses[1].push((step, loss(&optimizer.average(id)?)));
            due = 1.2 * step;
        }
    }
    Ok(courses)
}

pub fn decaying(constant: f64, alpha: f64) -> Recipe {
    Recipe::new(Sgd::new(constant)).schedule(Schedule::power(alpha))
}

pub fn constant_steps() -> [(&'static str, Sgd); 3] {
    [
        ("SGD at η", Sgd::new(RATE)),
        ("SGD at η/(1 − β)", Sgd::new(RATE / (1.0 - BETA))),
        ("momentum at η", Sgd::new(RATE).momentum(BETA)),
    ]
}

fn main() -> anyhow::Result<()> {
    let blank = |title: &str| Chart::new(title, "steps t", "mean loss").log_log();
    let (mut charts, mut by_constant) =
        (Vec::new(), Chart::new("After 10,000 steps", "constant C", "mean loss").log_log());
    for (alpha, title) in [(0.5, "C/√t"), (1.0, "C/t")] {
        let mut chart = blank(&format!("Steps {title}"));
        for constant in CONSTANTS {
            let [last, mean] = descend(decaying(constant, alpha), STEPS, 0)?;
            let ends = [&last, &mean].map(|course| course[course.len() - 1].1);
            println!("{title}, C = {constant:<4} last {:.1e}, averaged {:.1e}", ends[0], ends[1]);
            chart = chart
                .curve(&format!("C = {constant}"), last)
                .dashed(&format!("C = {constant}, averaged"), mean);
        }
        charts.push(chart);
        let mut ends = [Vec::new(), Vec::new()];
        for constant in (-8..=4).map(|power| 10_f64.powf(f64::from(power) / 5.0)) {
            let courses = descend(decaying(constant, alpha), 10_000, 0)?;
            (0..2).for_each(|at| ends[at].push((constant, courses[at][courses[at].len() - 1].1)));
        }
        let [last, mean] = ends;
        by_constant = by_constant.curve(title, last).dashed(&format!("{title}, averaged"), mean);
    }
    charts.push(by_constant);
    let mut chart = blank(&format!("Constant steps, η = {RATE:e} and β = {BETA}"));
    for ((name, rule), seed) in constant_steps().into_iter().zip(0..) {
        let [last, _] = descend(rule, STEPS, seed)?;
        println!("{name:<20} last {:.1e}", last[last.len() - 1].1);
        chart = chart.curve(name, last);
    }
    charts.push(chart);
    Ok(Chart::save_grid(&charts, 2, "averaging.svg")?)
}
