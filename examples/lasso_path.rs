//! Follows a lasso path on the digits, and lets cross-validation choose a point. Each model is certified, and the plot
//! shows the coefficients and the validation curve.

use gradwell::{Device, Loss, PathSettings, Problem};

fn main() -> anyhow::Result<()> {
    let device = Device::auto()?;
    let (train, test) = gradwell::files::digits()?;
    let settings = PathSettings::new(8).min_ratio(0.02).folds(3);
    let path = Problem::new(&train, Loss::Softmax).path(&device, &settings)?;
    anyhow::ensure!(path.converged(), "a point was not certified");
    for (index, point) in path.points().iter().enumerate() {
        let accuracy = 100.0 * path.model(index).accuracy(&device, &test)?;
        let remark = if path.best() == Some(index) { "  chosen" } else { "" };
        println!("l1 {:.4}  {:>4} weights  {accuracy:.1}% right{remark}", point.l1, point.nonzeros);
    }
    Ok(path.plot("lasso_path.svg")?)
}
