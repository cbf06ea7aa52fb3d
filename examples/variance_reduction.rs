//! Linear against sublinear convergence on logistic regression, and what acceleration gains under a
//! weak ridge. Writes `variance_reduction.svg`.

#[path = "gallery/race.rs"]
pub mod race;

use gradwell::ndarray::{Array1, Array2};
use gradwell::plot::Chart;
use gradwell::{
    Acceleration, Average, Dataset, Device, Loss, Problem, Result, Sampling, Schedule, Solver,
};
use race::{Course, Race};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const ROWS: usize = 2000;
const FEATURES: usize = 100;
/// The ridges. The condition number, a row's curvature over the ridge, is well below the number of rows
/// at the first and well above it at the second.
pub const USUAL: f64 = 1e-3;
pub const WEAK: f64 = 1e-5;

/// Rows of norm 1 whose columns shrink, so that in most directions only the ridge bends the objective.
pub fn race(device: &Device, l2: f64, passes: usize) -> Result<Race> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut draw = || random.random_range(-1.0..1.0_f32);
    let mut x =
        Array2::from_shape_fn((ROWS, FEATURES), |(_, j)| draw() / (1.0 + j as f32).powf(1.5));
    x.rows_mut().into_iter().for_each(|mut row| row /= row.dot(&row).sqrt());
    let truth = Array1::from_shape_fn(FEATURES, |j| draw() * (1.0 + j as f32));
    let data = Dataset::classes(x.view(), x.dot(&truth).mapv(|score| score + 3.0 * draw() > 0.0))?;
    Race::new(Problem::new(&data, Loss::Logistic).intercept(false).l2(l2).upload(device)?, passes)
}

/// The stochastic ones take a row at a time.
pub fn methods() -> [(&'static str, Solver); 8] {
    let sgd =
        Solver::sgd().schedule(Schedule::inverse_time(0.0)).sampling(Sampling::WithReplacement);
    [
        ("GD", Solver::gradient_descent()),
        ("accelerated GD", Solver::fista()),
        ("SGD", sgd.clone()),
        ("averaged SGD", sgd.average(Average::uniform())),
        ("SAG", Solver::sag()),
        ("SAGA", Solver::saga()),
        ("SVRG", Solver::svrg()),
        ("SDCA", Solver::sdca()),
    ]
    .map(|(name, solver)| (name, solver.batch(1)))
}

/// Each method, then its accelerated form.
pub fn pairs() -> [[(&'static str, Solver); 2]; 4] {
    let [gd, accelerated, _, _, _, saga, svrg, sdca] = methods();
    let in_catalyst = |name, plain: (_, Solver)| {
        [plain.clone(), (name, plain.1.acceleration(Acceleration::Catalyst))]
    };
    let katyusha = ("Katyusha", Solver::katyusha().batch(1));
    [
        [gd, accelerated],
        [svrg, katyusha],
        in_catalyst("Catalyst-SAGA", saga),
        in_catalyst("Catalyst-SDCA", sdca),
    ]
}

fn run(
    race: &Race,
    title: &str,
    methods: &[(&'static str, Solver)],
) -> Result<Vec<(&'static str, Course)>> {
    let courses = methods.iter().map(|(name, solver)| Ok((*name, race.run(solver.clone())?)));
    let courses = courses.collect::<Result<Vec<_>>>()?;
    println!("{title}");
    race::print(&courses);
    Ok(courses)
}

fn main() -> anyhow::Result<()> {
    let device = Device::auto()?;
    let (usual, weak) = (race(&device, USUAL, 100)?, race(&device, WEAK, 200)?);
    let titles = [USUAL, WEAK].map(|l2| format!("Logistic regression, {ROWS} rows, λ = {l2:e}"));
    let [straight, powers] = race::charts(&titles[0], &run(&usual, &titles[0], &methods())?);
    let [slowed, _] = race::charts(&titles[1], &run(&weak, &titles[1], &methods())?);
    let title = format!("Acceleration (dashed) at λ = {WEAK:e}");
    let mut gains = race::blank(&title);
    for [plain, fast] in run(&weak, &title, pairs().as_flattened())?.as_chunks().0 {
        gains = gains.curve(plain.0, plain.1.clone()).dashed(fast.0, fast.1.clone());
    }
    Ok(Chart::save_grid(&[straight, powers, slowed, gains], 2, "variance_reduction.svg")?)
}
