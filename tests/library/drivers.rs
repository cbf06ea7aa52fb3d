//! What every driver must do. `scripts/test-drivers` runs these on each that it can install.
//!
//! `GRADWELL_DRIVER` lists, between semicolons, words that the adapter's description must have. With
//! `discrete tiles` among them, the adapter runs a discrete GPU's kernels.
#![cfg(feature = "files")]

use std::sync::LazyLock;

use gradwell::diagnostics::{Shape, check, facts, with_discrete_tiles};
use gradwell::files::digits;
use gradwell::{Device, Loss, Mlp, Problem, Solver};

static DRIVER: LazyLock<Device> = LazyLock::new(|| {
    let (device, wanted) =
        (Device::gpu().unwrap(), std::env::var("GRADWELL_DRIVER").expect("GRADWELL_DRIVER"));
    let facts =
        facts(&device).unwrap().into_iter().map(|(topic, fact)| format!("; {topic}: {fact}"));
    let description = format!("{}{}", device.info(), String::from_iter(facts));
    println!("{description}");
    for words in wanted.split("; ").filter(|&words| words != "discrete tiles") {
        assert!(description.contains(words), "this is not the driver with {words:?}");
    }
    if wanted.contains("discrete tiles") { with_discrete_tiles(&device) } else { device }
});

#[test]
#[ignore = "needs GRADWELL_DRIVER"]
fn the_check_passes() {
    let failed =
        Vec::from_iter(check(&DRIVER).map(Result::unwrap).filter(|outcome| !outcome.passed));
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
#[ignore = "needs GRADWELL_DRIVER"]
fn the_digits_reach_95_percent() {
    let (train, test) = digits().unwrap();
    let fit = Mlp::new(&[128]).epochs(12).train(&DRIVER, &train).unwrap();
    let accuracy = fit.model().accuracy(&DRIVER, &test).unwrap();
    println!("the digits: {accuracy:.4}");
    assert!(accuracy >= 0.95);
}

#[test]
#[ignore = "needs GRADWELL_DRIVER"]
fn sums_across_threads_reach_the_cpus_optimum() {
    let data = Shape { rows: 200, features: 150, stored: None }.dataset(Loss::Logistic).unwrap();
    let problem = Problem::new(&data, Loss::Logistic).l2(0.1);
    let [found, wanted] =
        [&*DRIVER, &Device::cpu()].map(|device| problem.solve(device, Solver::auto()).unwrap());
    assert!(found.converged() && (found.objective() / wanted.objective() - 1.0).abs() <= 1e-6);
}

#[test]
#[ignore = "needs GRADWELL_DRIVER and GRADWELL_DATA"]
fn saga_and_auto_certify_a9a() {
    let (device, solvers) = (std::slice::from_ref(&*DRIVER), [Solver::saga(), Solver::auto()]);
    assert_eq!(
        crate::solvers::optima::solve(device, &solvers, |name| name == "a9a-logistic-l2"),
        2
    );
}
