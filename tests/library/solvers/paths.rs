//! Regularisation paths and their cross-validation.

use std::ops::ControlFlow;

use gradwell::{Device, Loss, PathPenalty, PathSettings, RegularizationPath, Solver};

use super::reference::{Reference, layer};
use crate::close::assert_names;
use crate::rig::DEVICES;

fn path(reference: &Reference, device: &Device, settings: &PathSettings) -> RegularizationPath {
    let path = reference.unpenalized_on(&reference.dataset(false)).path(device, settings).unwrap();
    assert!(path.converged(), "{}: {:?}", reference.loss, path.points());
    path
}

/// Each point's model has the point's objective, which a fit from zero at its penalty does not beat by more than its gap.
#[track_caller]
fn assert_certified(reference: &Reference, path: &RegularizationPath) {
    for (index, point) in path.points().iter().enumerate() {
        let (model, at) =
            (path.model(index), Reference { l1: point.l1, l2: point.l2, ..reference.clone() });
        let objective = at.objective(&model);
        assert!((point.objective / objective - 1.0).abs() < 1e-6, "{point:?}: {objective}");
        let cold = at.problem(false).solve(&DEVICES[0], Solver::auto()).unwrap();
        let gap = point.gap.expect("a certificate");
        assert!(
            objective / at.objective(cold.model()) - 1.0 <= gap && gap <= cold.tolerance(),
            "{point:?}"
        );
        let nonzeros = layer(&model).0.iter().filter(|&&w| w != 0.0).count();
        assert_eq!(point.nonzeros + usize::from(reference.offset.is_some()), nonzeros);
    }
}

#[test]
fn a_path_starts_at_the_least_l1_that_zeroes_every_weight_and_certifies_each_point() {
    for loss in
        [Loss::Square, Loss::Logistic, Loss::Softmax, Loss::Poisson, Loss::Gamma, Loss::Huber]
    {
        for (device, intercept) in DEVICES.iter().zip([true, false]) {
            let reference = Reference { intercept, ..Reference::lasso(100, 150, 0.6, loss) };
            let path = path(&reference, device, &PathSettings::new(8).min_ratio(0.05));
            assert_certified(&reference, &path);
            let (first, last) = (&path.points()[0], &path.points()[7]);
            assert_eq!((first.nonzeros, first.l2, path.best()), (0, 0.0, None));
            assert!((last.l1 / first.l1 / 0.05 - 1.0).abs() < 1e-12);

            let below = Reference { l1: 0.99 * first.l1, ..reference }.problem(false);
            let below = below.solve(&DEVICES[0], Solver::auto().tolerance(1e-7)).unwrap();
            assert!(layer(below.model()).0.iter().any(|&w| w != 0.0), "{loss}");
        }
    }
}

#[test]
fn a_path_takes_corners_bounds_offsets_and_other_solvers() {
    let of = |loss| Reference::lasso(200, 30, 0.6, loss);
    let settings = PathSettings::new(5).min_ratio(0.05);
    for (reference, solver) in [
        (of(Loss::Hinge), Solver::auto()),
        (Reference { parameter: Some(0.8), ..of(Loss::Quantile) }, Solver::auto()),
        (Reference { bounds: (0.0, f64::INFINITY), ..of(Loss::Square) }, Solver::auto()),
        (Reference { offset: Some(3), ..of(Loss::Poisson) }, Solver::auto()),
        (of(Loss::Logistic), Solver::fista()),
    ] {
        let path = path(&reference, &DEVICES[0], &settings.clone().solver(solver));
        assert_certified(&reference, &path);
        assert!(
            path.points()[0].nonzeros == 0 && path.points()[4].nonzeros > 2,
            "{}",
            reference.loss
        );
    }
}

#[test]
fn unpenalised_columns_are_in_a_path_from_its_start() {
    let factors = Vec::from_iter(
        (0..30).map(|column| if column < 2 { 0.0 } else { 1.0 + (column % 2) as f64 }),
    );
    let reference = Reference { factors, ..Reference::lasso(200, 30, 0.6, Loss::Logistic) };
    let path = path(&reference, &DEVICES[0], &PathSettings::new(6).min_ratio(0.2));
    assert_certified(&reference, &path);
    assert!(path.points()[0].nonzeros == 2 && path.points()[1].nonzeros > 2);
}

#[test]
fn unpenalised_indicators_that_add_up_to_the_intercept_do_not_drift() {
    for loss in [Loss::Gamma, Loss::Logistic, Loss::Huber, Loss::Softmax] {
        let mut reference = Reference::lasso(300, 12, 0.3, loss);
        for (index, row) in reference.rows.iter_mut().enumerate() {
            (1..4).for_each(|column| row[column].1 = f64::from(index % 7 % 3 + 1 == column));
        }
        reference.factors =
            Vec::from_iter((0..12).map(|column| f64::from(!(1..4).contains(&column))));
        let path = path(&reference, &DEVICES[0], &PathSettings::new(20));
        assert_certified(&reference, &path);
        assert!(layer(&path.model(19)).0.iter().all(|w| w.abs() < 10.0), "{loss}");
    }
}

#[test]
fn a_rare_class_does_not_delay_the_start_of_a_hinge_path() {
    let mut reference = Reference::lasso(200, 10, 0.3, Loss::Square);
    reference.targets.iter_mut().for_each(|y| *y = f64::from(*y > 2.0));
    reference.loss = Loss::Hinge;
    let path = path(&reference, &DEVICES[0], &PathSettings::new(2).min_ratio(0.7));
    assert_certified(&reference, &path);
    assert!(path.points()[1].objective < 0.999 * path.points()[0].objective);
}

#[test]
fn a_path_does_not_converge_if_an_unpenalised_column_separates_the_classes() {
    let mut reference = Reference::lasso(200, 10, 0.3, Loss::Logistic);
    for (index, (row, &class)) in reference.rows.iter_mut().zip(&reference.targets).enumerate() {
        row[1].1 = class * f64::from(index % 4 == 0);
    }
    reference.factors = Vec::from_iter((0..10).map(|column| f64::from(column != 1)));
    let path = reference
        .unpenalized_on(&reference.dataset(false))
        .path(&DEVICES[0], &PathSettings::new(3));
    assert!(path.unwrap().points().iter().all(|point| !point.converged && point.gap.is_none()));
}

/// The steps are so long that columns enter from outside a set, and the path must go back for them.
#[test]
fn points_that_share_a_pass_are_each_certified_for_all_columns() {
    for (loss, intercept) in [(Loss::Square, true), (Loss::Logistic, false)] {
        let reference = Reference { intercept, ..Reference::lasso(60, 4200, 0.3, loss) };
        for device in &*DEVICES {
            assert_certified(
                &reference,
                &path(&reference, device, &PathSettings::new(12).min_ratio(0.03)),
            );
        }
    }
    let words = Reference::words(600, 6000);
    for device in &*DEVICES {
        let settings = PathSettings::new(5).min_ratio(0.1).solver(Solver::working_set());
        let path = words.unpenalized_on(&words.dataset(true)).path(device, &settings).unwrap();
        assert_certified(&words, &path);
    }
}

#[test]
fn a_path_keeps_a_ridge_or_runs_over_it() {
    let reference = Reference::lasso(200, 30, 0.6, Loss::Logistic);
    let problem = reference.unpenalized_on(&reference.dataset(true));
    let net = problem.clone().l2(0.1).path(&DEVICES[0], &PathSettings::new(4)).unwrap();
    assert!(net.points().iter().all(|point| point.l2 == 0.1));
    assert_certified(&reference, &net);
    for l1 in [0.0, 0.01] {
        let ridge = problem
            .clone()
            .l1(l1)
            .path(&DEVICES[0], &PathSettings::new(5).over(PathPenalty::L2))
            .unwrap();
        assert!(ridge.points().is_sorted_by(|a, b| a.l2 > b.l2 && (a.l1, b.l1) == (l1, l1)));
        assert_certified(&reference, &ridge);
    }
}

#[test]
fn warm_starts_and_screening_take_a_few_passes_for_each_point() {
    let reference = Reference::lasso(150, 1500, 0.6, Loss::Square);
    let epochs =
        path(&reference, &DEVICES[0], &PathSettings::new(50).min_ratio(0.05)).report().epochs();
    assert!(epochs <= 3 * 50, "{epochs}");
}

/// With one row in each fold, the folds are known whatever the seed.
#[test]
fn leaving_one_out_gives_the_losses_of_separate_fits_that_never_saw_the_row() {
    let mut reference = Reference::lasso(12, 4, 0.3, Loss::Square);
    reference.weights = Vec::from_iter((0..12).map(|row| 1.0 + f64::from(row % 3)));
    // Scaling by all rows would tell a fold of this one.
    reference.rows[5][0].1 = 6.0;
    let problem = |reference: &Reference| {
        reference.unpenalized_on(&reference.dataset(false)).standardize(true)
    };
    for device in &*DEVICES {
        let path = problem(&reference)
            .path(device, &PathSettings::new(4).min_ratio(0.1).folds(12))
            .unwrap();
        for point in path.points() {
            let held_out_loss = |row: usize| {
                let mut rest = reference.clone();
                let (x, y, weight) =
                    (rest.rows.remove(row), rest.targets.remove(row), rest.weights.remove(row));
                let fit = problem(&rest)
                    .l1(point.l1)
                    .solve(&DEVICES[0], Solver::fista().tolerance(1e-7))
                    .unwrap();
                weight
                    * Reference { l2: 0.0, ..Reference::new(vec![x], vec![y], Loss::Square) }
                        .objective(fit.model())
            };
            let wanted = (0..12).map(held_out_loss).sum::<f64>() / 24.0;
            assert!((point.cv_loss.unwrap() / wanted - 1.0).abs() < 1e-3, "{point:?}: {wanted}");
        }
    }
}

#[test]
fn cross_validation_finds_the_columns_that_count() {
    let reference = Reference::lasso(150, 300, 0.3, Loss::Square);
    let path = path(&reference, &DEVICES[0], &PathSettings::new(30).folds(5));
    let (points, best, simplest) =
        (path.points(), path.best().unwrap(), path.within_one_standard_error().unwrap());
    assert!(0 < simplest && simplest < best && best < 29);
    assert!(points.iter().all(|point| point.cv_loss >= points[best].cv_loss));
    let limit =
        points[best].cv_loss.zip(points[best].cv_standard_error).map(|(loss, error)| loss + error);
    assert!(points[simplest].cv_loss <= limit && points[simplest - 1].cv_loss > limit);
    let w = layer(&path.model(simplest)).0;
    assert!([0, 10, 40, 50, 60, 70].iter().all(|&at| w[(0, at)] * (at as f64).cos() > 0.0));
}

/// With as many rows of a class as folds, each fold's share of the class is that of all rows only if it has one of them.
#[test]
fn folds_hold_each_class_evenly_and_one_fold_is_on_the_device_at_a_time() {
    let mut reference = Reference::lasso(400, 20, 0.3, Loss::Logistic);
    reference.targets = Vec::from_iter((0..400).map(|row| f64::from(row < 5)));
    let entropy =
        -(5.0 / 400.0 * (5.0 / 400.0_f64).ln() + 395.0 / 400.0 * (395.0 / 400.0_f64).ln());
    reference.bounds = (-1e-9, 1e-9);
    let settings = PathSettings::new(2).min_ratio(0.5);
    let whole = path(&reference, &Device::cpu(), &settings).report().peak_device_bytes();
    for seed in 0..4 {
        let path = path(
            &reference,
            &Device::cpu(),
            &settings.clone().folds(5).solver(Solver::auto().seed(seed)),
        );
        let first = &path.points()[0];
        assert!(
            (first.cv_loss.unwrap() / entropy - 1.0).abs() < 1e-4
                && first.cv_standard_error < Some(1e-5)
        );
        assert!(path.report().peak_device_bytes() <= whole + whole / 4);
    }
}

#[test]
fn an_observer_counts_the_fits_and_may_stop_them() {
    let reference = Reference::lasso(60, 10, 0.3, Loss::Square);
    let problem = reference.unpenalized_on(&reference.dataset(false));
    for (last, points, is_validated) in [(3, 3, false), (7, 5, false), (usize::MAX, 5, true)] {
        let mut seen = Vec::new();
        let observer = |done, total| {
            seen.push((done, total));
            if done == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let path =
            problem.path_with(&DEVICES[0], &PathSettings::new(5).folds(2), observer).unwrap();
        assert_eq!((path.points().len(), path.best().is_some()), (points, is_validated));
        assert_eq!(seen, Vec::from_iter((1..=last.min(15)).map(|done| (done, 15))));
    }
}

#[test]
fn a_path_that_cannot_be_followed_names_the_cause() {
    let mut reference = Reference::lasso(20, 10, 0.3, Loss::Logistic);
    let problem = |reference: &Reference| reference.unpenalized_on(&reference.dataset(false));
    let (plain, settings) = (problem(&reference), PathSettings::new(5));
    assert_names(plain.check_path(&PathSettings::new(0)), &["points"]);
    assert_names(plain.check_path(&PathSettings::new(usize::MAX)), &["limit"]);
    assert_names(plain.check_path(&settings.clone().folds(1)), &["folds", "at least 2"]);
    assert_names(plain.check_path(&settings.clone().folds(21)), &["folds", "20 rows"]);
    assert_names(plain.check_path(&settings.clone().min_ratio(1.5)), &["min ratio"]);
    assert_names(plain.check_path(&settings.clone().solver(Solver::lbfgs())), &["lbfgs", "L1"]);
    assert_names(plain.clone().l1(0.1).check_path(&settings), &["l1", "its own values"]);
    assert_names(plain.bounds(0.5, 1.0).check_path(&settings), &["bounds"]);
    reference.targets = Vec::from_iter((0..20).map(|row| f64::from(row == 0)));
    assert_names(problem(&reference).check_path(&settings.clone().folds(3)), &["class", "one row"]);
    reference.loss = Loss::Square;
    reference.targets.fill(2.0);
    assert_names(problem(&reference).path(&DEVICES[0], &settings), &["every weight is zero"]);
}

#[test]
fn a_path_through_given_penalties_certifies_each_pair() {
    let pairs = [(50.0, 100.0), (0.1, 0.2), (0.02, 0.04), (0.02, 0.01), (0.001, 0.0)];
    for (device, loss) in DEVICES.iter().zip([Loss::Square, Loss::Logistic]) {
        let reference = Reference::lasso(100, 40, 0.6, loss);
        let path = path(&reference, device, &PathSettings::through(pairs).folds(2));
        assert!(path.points().iter().map(|point| (point.l2, point.l1)).eq(pairs));
        assert_certified(&reference, &path);
        let rising = PathSettings::through([(0.0, 0.1), (0.0, 0.2)]);
        assert_names(reference.problem(false).path(device, &rising), &["must not rise"]);
    }
}
