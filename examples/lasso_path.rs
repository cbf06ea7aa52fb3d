//! Follows a lasso path on the digits from one upload of the data. Each model is certified, and the
//! plot shows what accuracy so many weights buy.

use gradwell::plot::Chart;
use gradwell::{Device, Loss, Problem, Solver};

fn main() -> anyhow::Result<()> {
    let (device, (train, test)) = (Device::auto()?, gradwell::files::digits()?);
    let l1s = [0.5, 0.3, 0.2, 0.1, 0.05, 0.02];
    let uploaded = Problem::new(&train, Loss::Softmax).upload(&device)?;
    let mut points = Vec::new();
    for (solution, l1) in uploaded.path(Solver::auto(), l1s.map(|l1| (0.01, l1)))?.iter().zip(l1s) {
        anyhow::ensure!(solution.converged(), "l1 = {l1} was not certified");
        let weights = solution.model().weights().layers().flat_map(|(weight, _)| weight);
        let used = weights.filter(|&&weight| weight != 0.0).count();
        let (accuracy, passes) =
            (100.0 * solution.model().accuracy(&device, &test)?, solution.report().epochs());
        println!("l1 {l1:<5} {used:>4} weights  {accuracy:.1}% right  {passes} passes");
        points.push((used as f64, accuracy));
    }
    let chart =
        Chart::new("A lasso path on the digits", "weights that are not zero", "test accuracy, %");
    Ok(chart.curve("softmax", points).save("lasso_path.svg")?)
}
