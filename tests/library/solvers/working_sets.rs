//! The working-set solver, on problems whose sets must grow, and the penalty factors that it alone takes.

use gradwell::{Device, Loss, Solution, Solver};

use super::reference::{Reference, layer};
use crate::close::assert_names;
use crate::rig::DEVICES;

/// Solves dense and sparse copies on both backends, and holds each against a solver that shares nothing with this one.
#[track_caller]
fn assert_agrees_with_fista(reference: &Reference, layouts: &[bool]) {
    let problem = reference.problem(layouts[0]);
    let known = problem.solve(&DEVICES[0], Solver::fista().epochs(20_000)).unwrap();
    assert!(known.converged());
    for (device, &sparse) in DEVICES.iter().flat_map(|d| layouts.iter().map(move |l| (d, l))) {
        let solution = reference.problem(sparse).solve(device, Solver::working_set()).unwrap();
        reference.assert_solved(&solution, reference.objective(known.model()));
        assert!((1..reference.features).contains(&nonzeros(&solution)));
    }
}

fn nonzeros(solution: &Solution) -> usize {
    layer(solution.model()).0.iter().filter(|&&w| w != 0.0).count()
}

#[test]
fn a_wide_lasso_and_an_elastic_net_are_certified_for_all_columns() {
    for (loss, l1, l2) in
        [(Loss::Square, 0.02, 0.0), (Loss::Logistic, 0.01, 0.01), (Loss::Softmax, 0.02, 0.0)]
    {
        let reference = Reference { l1, l2, ..Reference::lasso(150, 1500, 0.6, loss) };
        assert_agrees_with_fista(&reference, &[false, true]);
    }
}

#[test]
fn groups_join_a_set_whole() {
    let groups = Vec::from_iter((0..200).map(|group| Vec::from_iter(4 * group..4 * group + 4)));
    for (loss, l1) in [(Loss::Square, 0.0), (Loss::Softmax, 0.005)] {
        let groups = (groups.clone(), 0.05);
        assert_agrees_with_fista(
            &Reference { l1, groups, ..Reference::lasso(120, 800, 0.6, loss) },
            &[false, true],
        );
    }
}

#[test]
fn sparse_text_is_solved_by_its_columns_and_by_a_matrix() {
    let words = Reference { l1: 3e-4, l2: 0.0, ..Reference::words(1500, 6000) };
    let targets = Vec::from_iter(
        words.targets.iter().enumerate().map(|(row, y)| y + f64::from(row % 5 == 0)),
    );
    let non_negative = Reference { bounds: (0.0, f64::INFINITY), ..words.clone() };
    for reference in
        [Reference { loss: Loss::Softmax, targets, ..words.clone() }, non_negative, words]
    {
        assert_agrees_with_fista(&reference, &[true]);
    }
}

#[test]
fn nearly_collinear_columns_take_few_passes() {
    for loss in [Loss::Square, Loss::Logistic, Loss::Poisson] {
        let reference = Reference { l1: 1e-4, ..Reference::lasso(5000, 60, 0.999, loss) };
        for device in &*DEVICES {
            let solution = reference.problem(false).solve(device, Solver::auto()).unwrap();
            reference.assert_solved(&solution, reference.polished(solution.model()));
            assert_eq!(solution.solver(), "working-set");
            assert!(solution.report().epochs() <= 40, "{loss}: {}", solution.report().epochs());
        }
    }
}

#[test]
fn the_rows_stay_on_a_gpu() {
    let readbacks = |rows| {
        let reference = Reference { l1: 0.01, ..Reference::lasso(rows, 300, 0.6, Loss::Logistic) };
        let solution =
            reference.problem(false).solve(&Device::gpu().unwrap(), Solver::working_set()).unwrap();
        assert!(solution.converged());
        solution.report().counters().bytes_downloaded as usize
    };
    // Each check reads two values for a row, which has 300.
    assert!(readbacks(6000).saturating_sub(readbacks(2000)) < 4000 * 4 * 12);
}

#[test]
fn penalty_factors_weigh_each_column_and_zero_frees_it() {
    let factors = Vec::from_iter((0..60).map(|column| [1.0, 0.0, 3.0, 0.25, 1e6][column % 5]));
    for (loss, l1, l2) in
        [(Loss::Square, 0.1, 0.0), (Loss::Logistic, 0.02, 0.1), (Loss::Softmax, 0.0, 0.1)]
    {
        let reference =
            Reference { l1, l2, factors: factors.clone(), ..Reference::lasso(300, 60, 0.6, loss) };
        for (device, sparse) in DEVICES.iter().zip([true, false]) {
            let solution = reference.problem(sparse).solve(device, Solver::auto()).unwrap();
            reference.assert_solved(&solution, reference.polished(solution.model()));
            let w = layer(solution.model()).0;
            assert!(w.row(0).iter().skip(1).step_by(5).all(|&w| w != 0.0));
            assert!(w.row(0).iter().skip(4).step_by(5).all(|&w| w.abs() < 1e-5));
        }
    }
}

#[test]
fn an_l1_factor_is_a_change_of_its_columns_unit() {
    let plain = Reference { l1: 0.05, ..Reference::lasso(200, 40, 0.6, Loss::Square) };
    let factors = Vec::from_iter((0..40).map(|column| 2_f64.powi(column % 5 - 2)));
    let mut scaled = plain.clone();
    scaled.rows.iter_mut().flatten().for_each(|(column, value)| *value /= factors[*column]);
    let known = scaled.problem(false).solve(&DEVICES[0], Solver::fista()).unwrap();
    let weighted = Reference { factors, ..plain };
    let solution = weighted.problem(false).solve(&DEVICES[0], Solver::auto()).unwrap();
    weighted.assert_solved(&solution, known.objective());
    assert!((solution.objective() / known.objective() - 1.0).abs() < 1e-5);
}

#[test]
fn bad_factors_and_solvers_that_take_none_are_named() {
    let problem = Reference::correlated(30, Loss::Square).problem(false);
    let with =
        |last: f64, count| problem.clone().penalty_factors((1..count).map(|_| 1.0).chain([last]));
    assert_names(with(1.0, 19).check(&Solver::auto()), &["19", "20 features"]);
    assert_names(with(-1.0, 20).check(&Solver::auto()), &["feature 19", "-1"]);
    assert_names(with(f64::NAN, 20).check(&Solver::auto()), &["feature 19", "NaN"]);
    assert_names(with(2.0, 20).check(&Solver::saga()), &["penalty factors", "working-set"]);
}
