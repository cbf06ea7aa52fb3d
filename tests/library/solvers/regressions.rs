//! The Poisson, gamma, quantile and Huber losses, and offsets.

use gradwell::ndarray::array;
use gradwell::{Dataset, Loss, Model, Problem, Solver};
use serde_json::Value;

use super::reference::{Reference, layer};
use crate::close::assert_names;
use crate::rig::DEVICES;

/// The data of the golden values. The logarithm of a count's exposure is a last column, if it is an offset.
fn golden_data(loss: Loss, has_offset: bool) -> Reference {
    let row = |i: usize| {
        let x = |j: usize| ((i * i * (j + 3) + i * (7 * j + 1) + j * j) % 101) as f64 / 32.0 - 1.5;
        let (score, offset) = (x(0) - 0.5 * x(2) + 0.25 * x(4), (i % 5) as f64 / 4.0 - 0.5);
        let uniform = ((i * i * 37 + i * 11) % 103) as f64 / 103.0;
        let target = match loss {
            Loss::Poisson => ((score + offset).exp() * 3.0 * uniform).floor(),
            Loss::Gamma => score.exp() * (0.1 + uniform),
            _ => score + (4.0 * uniform - 2.0).powi(3),
        };
        let values = (0..5).map(x).chain(has_offset.then_some(offset));
        (Vec::from_iter(values.enumerate()), f64::from(target as f32))
    };
    let (rows, targets) = (0..200).map(row).unzip();
    Reference { offset: has_offset.then_some(5), l2: 0.01, ..Reference::new(rows, targets, loss) }
}

#[test]
fn coefficients_are_scikit_learns() {
    let golden: Value =
        serde_json::from_str(include_str!("../../golden/scikit-learn.json")).unwrap();
    let delta = golden["huber"]["delta"].as_f64();
    for (name, reference) in [
        ("poisson", golden_data(Loss::Poisson, false)),
        ("poisson with an offset", golden_data(Loss::Poisson, true)),
        ("gamma", golden_data(Loss::Gamma, false)),
        (
            "quantile",
            Reference {
                parameter: Some(0.8),
                l1: 0.01,
                l2: 0.0,
                ..golden_data(Loss::Quantile, false)
            },
        ),
        ("huber", Reference { parameter: delta, l2: 0.0, ..golden_data(Loss::Huber, false) }),
    ] {
        let weights = golden[name]["weights"].as_array().unwrap();
        for (device, sparse) in DEVICES.iter().zip([true, false]) {
            let tolerance = if reference.l2 == 0.0 { 2e-6 } else { 1e-8 };
            let solution = reference
                .problem(sparse)
                .solve(device, Solver::auto().tolerance(tolerance))
                .unwrap();
            assert!(solution.converged(), "{name}: {:?}", solution.gap());
            assert!(
                (solution.objective() / reference.objective(solution.model()) - 1.0).abs() < 1e-6
            );
            let mean_loss =
                Reference { l1: 0.0, l2: 0.0, ..reference.clone() }.objective(solution.model());
            let scored = solution.model().metrics(device, &reference.dataset(sparse)).unwrap().loss;
            assert_eq!(
                scored.map(|loss| (loss / mean_loss - 1.0).abs() < 1e-5),
                (name != "huber").then_some(true)
            );
            let (w, b) = layer(solution.model());
            for (found, wanted) in
                w.iter().zip(weights).chain([(&b[0], &golden[name]["intercept"])])
            {
                assert!(
                    (found - wanted.as_f64().unwrap()).abs() < 1e-3,
                    "{name}: {found}, not {wanted}"
                );
            }
        }
    }
}

#[test]
fn the_targets_unit_does_not_matter_under_a_log_link() {
    for (loss, unit) in
        [Loss::Poisson, Loss::Gamma].into_iter().flat_map(|loss| [(loss, 1e-6), (loss, 1e9)])
    {
        let mut reference = golden_data(loss, true);
        reference.targets.iter_mut().for_each(|y| *y = f64::from((*y * unit) as f32));
        let penalty = if loss == Loss::Poisson { 0.01 * unit } else { 0.01 };
        for (l1, l2) in [(0.0, penalty), (penalty, 0.0)] {
            let reference = Reference { l1, l2, ..reference.clone() };
            for device in &*DEVICES {
                let solution = reference.problem(false).solve(device, Solver::auto()).unwrap();
                reference.assert_solved(&solution, reference.polished(solution.model()));
            }
        }
    }
}

#[test]
fn a_quantile_leaves_its_share_of_the_targets_below_it() {
    for (quantile, unit) in [(0.05, 1.0), (0.5, 1e-4), (0.9, 1e5)] {
        let mut reference =
            Reference { parameter: Some(quantile), ..Reference::correlated(1000, Loss::Quantile) };
        reference.targets.iter_mut().for_each(|y| *y = f64::from((*y * unit) as f32));
        reference.l2 /= unit;
        let solution = reference.problem(false).solve(&DEVICES[0], Solver::auto()).unwrap();
        reference.assert_solved(&solution, reference.polished(solution.model()));
        let predictions = solution.model().predict(&DEVICES[0], reference.matrix(false)).unwrap();
        let below = predictions
            .scores()
            .iter()
            .zip(&reference.targets)
            .filter(|&(&z, &y)| y < z.into())
            .count();
        // The fit passes through up to 21 rows.
        assert!((below as f64 - 1000.0 * quantile).abs() <= 21.0, "{below}");
    }
}

#[test]
fn a_saved_model_predicts_means_and_remembers_its_offset() {
    let reference = golden_data(Loss::Poisson, true);
    let (data, folder) = (reference.dataset(false), tempfile::tempdir().unwrap());
    let solution =
        reference.problem_on(&data).standardize(true).solve(&DEVICES[0], Solver::auto()).unwrap();
    solution.model().save(folder.path().join("model")).unwrap();
    let model = Model::load(folder.path().join("model")).unwrap();
    // An unpenalised intercept makes the means add up to the counts.
    let total = model.predict(&DEVICES[0], reference.matrix(true)).unwrap().scores().sum();
    assert!((f64::from(total) / reference.targets.iter().sum::<f64>() - 1.0).abs() < 1e-3);
    let again = Problem::new(&data, Loss::Poisson).l2(0.01).standardize(true).start_from(&model);
    let again = again.solve(&DEVICES[0], Solver::auto().tolerance(1e-4)).unwrap();
    assert_eq!((again.report().epochs(), layer(again.model()).0[(0, 5)]), (0, 1.0));
}

#[test]
fn targets_and_settings_out_of_range_are_named() {
    let problem = |loss, y: f32| {
        Problem::new(&Dataset::values(array![[1.0], [200.0]], array![1.0, y]).unwrap(), loss)
    };
    let refuses = |problem: Problem, words: &[&str]| {
        assert_names(problem.solve(&DEVICES[0], Solver::auto()), words)
    };
    refuses(problem(Loss::Poisson, -1.0), &["row 1", "-1", "poisson"]);
    refuses(problem(Loss::Gamma, 0.0), &["row 1", "gamma"]);
    refuses(problem(Loss::Quantile, 2.0).quantile(1.0), &["quantile"]);
    refuses(problem(Loss::Square, 2.0).quantile(0.3), &["quantile", "square"]);
    refuses(problem(Loss::Huber, 2.0).huber_delta(0.0), &["delta"]);
    refuses(problem(Loss::Poisson, 2.0).offset(1), &["offset", "feature 1"]);
    refuses(problem(Loss::Poisson, 2.0).offset(0), &["offset", "logarithm"]);
    assert_names(problem(Loss::Poisson, 2.0).check(&Solver::saga()), &["saga", "poisson", "lbfgs"]);
}
