//! Trains one network on the digits by each family of rules, and draws `compare_rules.svg`.

use gradwell::plot::Chart;
use gradwell::{Adagrad, Adam, Device, Ftml, Mlp, RmsProp, Rule, Sgd};

fn main() -> anyhow::Result<()> {
    let device = Device::auto()?;
    let (train, test) = gradwell::files::digits()?;
    let rules: [(&str, Rule); 5] = [
        ("momentum, 0.02", Sgd::new(0.02).momentum(0.9).into()),
        ("Adagrad, 0.01", Adagrad::new(0.01).into()),
        ("RMSprop, 0.001", RmsProp::new(0.001).into()),
        ("Adam, 0.001", Adam::new(0.001).into()),
        ("FTML, 0.0025", Ftml::new(0.0025).into()),
    ];
    println!("{}", device.info());
    let mut chart = Chart::new("Rules and rates on the digits", "epoch", "training loss");
    for (name, rule) in rules {
        let fit = Mlp::new(&[64]).rule(rule).epochs(25).train(&device, &train)?;
        let accuracy = 100.0 * fit.model().accuracy(&device, &test)?;
        println!("{name:<16} loss {:.4}, test accuracy {accuracy:.1}%", fit.objective());
        chart = chart.series(name, fit.report().losses());
    }
    Ok(chart.save("compare_rules.svg")?)
}
