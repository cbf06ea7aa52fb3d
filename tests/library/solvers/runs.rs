//! How a run starts, stops and recovers.

use std::ops::ControlFlow;

use gradwell::{Error, Loss, Model, Round, Solver};

use super::reference::{Reference, layer};
use crate::rig::DEVICES;

const MINIMUM: f64 = 0.500943456006;

#[test]
fn a_capped_run_says_so_and_keeps_its_best_point() {
    let reference = Reference::correlated(1024, Loss::Logistic);
    let unfit = ["multiplier", "hessian-free", "saddle-free-newton"];
    for name in Solver::names().filter(|name| !unfit.contains(name)) {
        // Five passes are enough for the working-set solver.
        let cap = if name == "working-set" { 2 } else { 5 };
        let solution = reference
            .problem(false)
            .solve(&DEVICES[0], Solver::named(name).unwrap().epochs(cap))
            .unwrap();
        assert!(
            solution.capped() && !solution.converged() && solution.report().epochs() <= cap,
            "{name}"
        );
        assert_eq!(
            solution.objective(),
            solution.rounds().iter().map(Round::objective).fold(f64::MAX, f64::min)
        );
        reference.assert_honest(&solution, MINIMUM);
    }
}

#[test]
fn a_tolerance_past_f32_ends_unconverged_long_before_the_epoch_limit() {
    let reference = Reference::correlated(1024, Loss::Logistic);
    let solution =
        reference.problem(false).solve(&DEVICES[0], Solver::auto().tolerance(0.0)).unwrap();
    assert!(
        !solution.converged()
            && !solution.capped()
            && reference.assert_honest(&solution, MINIMUM) < 1e-7
    );
}

#[test]
fn an_observer_sees_each_round_and_can_stop_the_run() {
    let mut seen = Vec::new();
    let observer = |round: &Round| {
        seen.push(round.epochs());
        if round.epochs() < 6 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let solution = Reference::correlated(200, Loss::Huber)
        .problem(false)
        .solve_with(&DEVICES[1], Solver::svrg(), observer)
        .unwrap();
    assert!(!solution.converged() && !solution.capped());
    assert_eq!((seen, solution.report().losses().len()), (vec![0, 2, 4, 6], 3));
}

#[test]
fn a_default_step_that_diverges_is_reduced_and_the_callers_is_an_error() {
    let mut reference = Reference::correlated(256, Loss::Square);
    reference.rows.iter_mut().flatten().for_each(|entry| entry.1 *= 40.0);
    for device in &*DEVICES {
        let (problem, momentum) = (reference.problem(false), Solver::named("momentum").unwrap());
        let minimum = problem.solve(device, Solver::auto()).unwrap().objective();
        let solution = problem.solve(device, momentum.clone()).unwrap();
        let [start, first, ..] = solution.rounds() else { panic!("no rounds") };
        assert!(
            first.objective() > 2.0 * start.objective()
                && reference.assert_honest(&solution, minimum) < 0.05
        );
        for solver in [momentum, Solver::saga(), Solver::katyusha()] {
            assert!(matches!(problem.solve(device, solver.lr(1.0)), Err(Error::Diverged { .. })));
        }
    }
}

#[test]
fn too_large_a_step_is_an_error_even_if_the_loss_has_a_bounded_derivative() {
    let problem = Reference::correlated(256, Loss::Logistic).problem(false);
    let outcome = problem.solve(&DEVICES[0], Solver::saga().lr(30.0).epochs(20));
    assert!(matches!(outcome, Err(Error::Diverged { .. })), "{outcome:?}");
}

#[test]
fn a_path_reuses_the_data_and_each_solution() {
    let mut reference = Reference { l2: 0.0, ..Reference::correlated(2000, Loss::Logistic) };
    reference.rows.iter_mut().flatten().for_each(|entry| entry.1 += 3.0);
    let l1s = [1.0, 0.1, 0.05, 0.04, 0.04];
    // Other tests' uploads would count on a shared device.
    let devices = [gradwell::Device::cpu(), gradwell::Device::gpu().unwrap()];
    for (device, solver) in devices.iter().zip([Solver::saga(), Solver::auto()]) {
        let uploaded = reference.problem(false).upload(device).unwrap();
        let path = uploaded.path(solver.clone(), l1s.map(|l1| (0.0, l1))).unwrap();
        for (solution, l1) in path.iter().zip(l1s) {
            let cold = uploaded.clone().l1(l1).solve(solver.clone()).unwrap();
            let reference = Reference { l1, ..reference.clone() };
            reference.assert_solved(solution, reference.objective(cold.model()));
        }
        let used: Vec<_> = path
            .iter()
            .map(|solution| layer(solution.model()).0.iter().filter(|&&w| w != 0.0).count())
            .collect();
        assert!(used[0] == 0 && used.is_sorted() && used[4] > 5, "{used:?}");
        assert!(
            path[4].rounds()[0].gap().unwrap() < 1e-3
                && path[4].report().counters().bytes_uploaded < 2000 * 20 * 4
        );
    }
}

#[test]
fn a_model_predicts_its_own_margins_after_saving() {
    let folder = tempfile::tempdir().unwrap();
    for loss in [Loss::Hinge, Loss::Softmax, Loss::Square] {
        let (reference, path) = (Reference::correlated(50, loss), folder.path().join("model"));
        reference
            .problem(false)
            .solve(&DEVICES[0], Solver::auto())
            .unwrap()
            .model()
            .save(&path)
            .unwrap();
        let model = Model::load(&path).unwrap();
        let (w, b) = layer(&model);
        let wanted = reference.matrix(false).to_dense().unwrap().mapv(f64::from).dot(&w.t()) + b;
        for (device, sparse) in DEVICES.iter().flat_map(|device| [(device, false), (device, true)])
        {
            let predictions = model.predict(device, reference.matrix(sparse)).unwrap();
            crate::close::assert_close(
                predictions.scores().as_slice().unwrap(),
                &wanted.iter().copied().collect::<Vec<_>>(),
            );
            if loss == Loss::Hinge {
                assert!(
                    predictions
                        .classes()
                        .into_iter()
                        .eq(wanted.iter().map(|&z| usize::from(z > 0.0)))
                );
            }
        }
    }
}

#[test]
fn a_stored_linear_model_opens_whole_and_saves_to_the_same_bytes() {
    let (fixture, copy) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/linear-1.safetensors"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let model = Model::load(fixture).unwrap();
    let predictions =
        model.predict(&DEVICES[0], gradwell::ndarray::array![[1.5, -2.0], [0.0, 0.25]]).unwrap();
    assert_eq!((model.loss(), predictions.labels().unwrap()), (Loss::SquaredHinge, vec!["b", "a"]));
    // As PyTorch scores them, with the file loaded into nn.Linear.
    crate::close::assert_close(
        predictions.scores().as_slice().unwrap(),
        &[2.68421054, -0.28289476],
    );
    model.save(copy.path()).unwrap();
    assert_eq!(std::fs::read(copy.path()).unwrap(), std::fs::read(fixture).unwrap());
}
