//! Trains a network on the embedded digits, and draws its loss to `mlp_digits.svg`.

use gradwell::plot::Chart;
use gradwell::{Device, Mlp};

fn main() -> anyhow::Result<()> {
    let device = Device::auto()?;
    let (train, test) = gradwell::files::digits()?;
    let fit = Mlp::new(&[128]).train(&device, &train)?;

    let accuracy = fit.model().accuracy(&device, &test)?;
    println!("{}: {:.2}% in {:.2} s", device.info(), 100.0 * accuracy, fit.report().seconds());
    let chart = Chart::new("Digits, 64-128-10", "epoch", "cross-entropy");
    chart.series("training", fit.report().losses()).save("mlp_digits.svg")?;
    anyhow::ensure!(accuracy >= 0.96, "the accuracy should be 96% or more");
    Ok(())
}
