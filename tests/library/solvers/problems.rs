//! Every kind of problem, by every solver that takes it.

use gradwell::diagnostics::registries::losses;
use gradwell::ndarray::array;
use gradwell::{Dataset, Loss, Problem, Solution, Solver};

use super::reference::{Reference, draws, layer};
use crate::rig::DEVICES;

const CERTIFIED: [&str; 20] = [
    "working-set",
    "lbfgs",
    "newton-cg",
    "fista",
    "gd",
    "heavy-ball",
    "multiplier",
    "saga",
    "asaga",
    "sag",
    "svrg",
    "katyusha",
    "acc-svrg",
    "sdca",
    "dual-free-sdca",
    "miso",
    "iag",
    "finito",
    "point-saga",
    "catalyst",
];

fn accelerated() -> impl Iterator<Item = Solver> {
    let is_wrapped = |name: &&str| name.starts_with("catalyst-") || name.starts_with("nonlinear-");
    Solver::names().filter(is_wrapped).flat_map(Solver::named)
}

/// With uneven weights, a third of the values zero, and each penalty in turn.
fn variants(loss: Loss) -> [Reference; 6] {
    let mut base = Reference { l2: 0.05, ..Reference::correlated(120, loss) };
    for (index, row) in base.rows.iter_mut().enumerate() {
        row.retain(|(column, _)| (index + column) % 3 != 0 && (column % 2 == 0 || index % 2 == 0));
        base.weights[index] = (index % 4) as f64;
    }
    let groups = (vec![vec![0, 1, 2], vec![9, 7, 8], vec![15]], 0.05);
    [
        base.clone(),
        Reference { l1: 0.02, intercept: false, ..base.clone() },
        Reference { l2: 0.0, l1: 0.03, ..base.clone() },
        Reference { groups: groups.clone(), ..base.clone() },
        Reference { groups, l2: 0.0, l1: 0.02, ..base.clone() },
        Reference { bounds: (0.0, 0.3), l1: 0.005, ..base },
    ]
}

#[test]
fn every_solver_certifies_every_problem_that_it_takes() {
    for reference in losses().flat_map(variants) {
        let problem = reference.problem(false);
        let solvers = CERTIFIED
            .map(|name| Solver::named(name).unwrap())
            .into_iter()
            .chain(accelerated())
            .filter(|solver| problem.check(solver).is_ok());
        let solutions: Vec<_> =
            solvers.map(|solver| problem.solve(&DEVICES[0], solver).unwrap()).collect();
        let lowest = solutions.iter().map(|solution| reference.objective(solution.model()));
        let lowest = lowest.fold(reference.polished(solutions[0].model()), f64::min);
        solutions.iter().for_each(|solution| reference.assert_solved(solution, lowest));
    }
}

#[test]
fn dense_and_sparse_copies_agree_on_both_backends() {
    for reference in losses().flat_map(variants) {
        let runs = DEVICES.iter().flat_map(|device| {
            [false, true]
                .map(|sparse| reference.problem(sparse).solve(device, Solver::auto()).unwrap())
        });
        let solutions: Vec<_> = runs.collect();
        let lowest = solutions
            .iter()
            .map(|solution| reference.objective(solution.model()))
            .fold(f64::MAX, f64::min);
        solutions.iter().for_each(|solution| reference.assert_solved(solution, lowest));
    }
}

#[test]
fn steps_that_skip_columns_reach_the_same_optimum() {
    for l1 in [0.0, 5e-4] {
        let reference = Reference { l1, ..Reference::words(400, 6000) };
        let best = reference.problem(true).solve(&DEVICES[0], Solver::auto()).unwrap();
        let names =
            ["saga", "sag", "svrg", "sdca", "dual-free-sdca", "miso", "point-saga", "catalyst"];
        let solvers =
            names.map(|name| Solver::named(name).unwrap()).into_iter().chain(accelerated());
        for solver in solvers.filter(|solver| reference.problem(true).check(solver).is_ok()) {
            for device in &DEVICES[..if l1 > 0.0 { 2 } else { 1 }] {
                let solution =
                    reference.problem(true).solve(device, solver.clone().batch(32)).unwrap();
                reference.assert_solved(&solution, reference.objective(best.model()));
            }
        }
    }
}

#[test]
fn columns_of_any_scale_and_offset_are_certified() {
    for loss in losses() {
        for (l1, sparse) in [(0.0, false), (0.0, true), (0.01, false)] {
            let mut reference = Reference { l1, ..Reference::correlated(300, loss) };
            for (column, value) in reference.rows.iter_mut().flatten() {
                *value = f64::from(
                    ((*value + *column as f64) * 10_f64.powi(*column as i32 % 9 - 3)) as f32,
                );
            }
            for device in &*DEVICES {
                let solution = reference.problem(sparse).solve(device, Solver::auto()).unwrap();
                reference.assert_solved(&solution, reference.polished(solution.model()));
            }
        }
    }
}

#[test]
fn a_code_for_a_missing_value_is_never_certified_wrongly() {
    for (loss, l1) in [(Loss::Logistic, 0.01), (Loss::SquaredHinge, 0.0), (Loss::Hinge, 0.0)] {
        let clean = Reference { l1, ..Reference::correlated(300, loss) };
        let known = clean.problem(false).solve(&DEVICES[0], Solver::auto()).unwrap();
        let (w, class) = (weights(&known), clean.targets[0] - 0.5);
        let strongest = (0..w.len()).max_by(|&a, &b| w[a].abs().total_cmp(&w[b].abs())).unwrap();
        for (code, sparse) in [(1e5, false), (1e8, false), (1e8, true), (1e10, false)] {
            // The clean model gets this row right by a wide margin, so it is still a good one.
            let mut coded = clean.clone();
            coded.rows[0][strongest].1 = f64::copysign(code, w[strongest] * class);
            let solver = Solver::auto().epochs(500);
            let solution = coded.problem(sparse).solve(&DEVICES[0], solver).unwrap();
            coded.assert_honest(&solution, coded.objective(known.model()));
        }
    }
}

#[test]
fn a_row_of_no_weight_changes_nothing() {
    let fitted = |value: f32| {
        let x = array![[1.0, 0.5], [2.0, -1.0], [0.0, 3.0], [value, value]];
        let data = Dataset::values(x, array![1.0, 3.0, -1.0, value]).unwrap();
        let data = data.weighted(&[1.0, 2.0, 1.0, 0.0]).unwrap();
        weights(&Problem::new(&data, Loss::Square).solve(&DEVICES[0], Solver::auto()).unwrap())
    };
    assert_eq!(fitted(1.0), fitted(1e20));
}

fn weights(solution: &Solution) -> Vec<f64> {
    layer(solution.model()).0.into_iter().collect()
}

#[test]
fn steps_allow_for_sample_weights() {
    let data = Dataset::values(array![[1.0], [2.0]], array![2.0, 1.0])
        .unwrap()
        .weighted(&[500.0, 1.0])
        .unwrap();
    let problem = Problem::new(&data, Loss::Square).l2(0.1).intercept(false);
    for (device, name) in DEVICES
        .iter()
        .flat_map(|device| CERTIFIED.map(|name| (device, name)))
        .filter(|run| run.1 != "multiplier")
    {
        let solution = problem.solve(device, Solver::named(name).unwrap()).unwrap();
        assert!(
            solution.converged() && (weights(&solution)[0] - 1.808338).abs() < 6e-4,
            "{name}: {solution:?}"
        );
    }
}

#[test]
fn an_unscaled_column_never_stops_a_solver_early() {
    let data = Dataset::values(array![[1000.0, 0.0], [0.0, 1.0]], array![1000.0, 1.0]).unwrap();
    let problem = Problem::new(&data, Loss::Square).l2(0.01).intercept(false);
    for device in &*DEVICES {
        for name in CERTIFIED
            .into_iter()
            .filter(|&name| name != "multiplier")
            .chain(["auto", "sgd", "adam"])
        {
            let solution = problem.solve(device, Solver::named(name).unwrap().epochs(100)).unwrap();
            let right = weights(&solution)
                .iter()
                .zip([1.0, 0.980392])
                .all(|(w, wanted)| (w - wanted).abs() < 3e-4);
            assert!(
                if solution.converged() { right } else { name != "auto" },
                "{name}: {solution:?}"
            );
        }
    }
}

#[test]
fn one_seed_gives_one_model() {
    let rows = (0..10_000).map(|row| vec![(0, f64::from(row % 2))]).collect();
    let reference = Reference {
        l2: 1.0,
        intercept: false,
        ..Reference::new(rows, (0..10_000).map(|row| f64::from(row % 2)).collect(), Loss::Hinge)
    };
    for (device, sparse) in DEVICES.iter().flat_map(|device| [(device, false), (device, true)]) {
        let runs =
            [(); 5].map(|()| reference.problem(sparse).solve(device, Solver::sdca()).unwrap());
        reference.assert_solved(&runs[0], 0.875);
        assert!((weights(&runs[0])[0] - 0.5).abs() < 1e-4);
        assert!(runs.iter().all(|run| run.model().weights() == runs[0].model().weights()));
    }
}

#[test]
fn class_weights_are_row_weights() {
    let plain = Reference::correlated(200, Loss::Softmax);
    let total = |class: f64| plain.targets.iter().filter(|&&y| y == class).count() as f64;
    let weights =
        plain.targets.iter().map(|&y| if y == 2.0 { 3.0 } else { 1.0 } / total(y)).collect();
    let weighted = Reference { weights, ..plain.clone() };
    let solution = plain
        .problem(false)
        .balanced(true)
        .class_weight("2.0", 3.0)
        .solve(&DEVICES[0], Solver::auto())
        .unwrap();
    weighted.assert_solved(&solution, weighted.polished(solution.model()));
}

#[test]
fn a_problem_with_no_penalty_is_solved_and_has_a_gap_only_within_bounds() {
    let free = |loss| Reference { l2: 0.0, ..Reference::correlated(200, loss) };
    for reference in [
        free(Loss::Square),
        free(Loss::Logistic),
        free(Loss::Hinge),
        Reference { bounds: (0.0, f64::INFINITY), ..free(Loss::Square) },
    ] {
        for device in &*DEVICES {
            let solution = reference.problem(false).solve(device, Solver::auto()).unwrap();
            assert!(solution.converged(), "{solution:?}");
            assert_eq!(solution.gap().is_some(), reference.bounds.0 == 0.0);
            assert!(
                1.0 - reference.polished(solution.model()) / solution.objective()
                    < solution.tolerance()
            );
        }
    }
}

#[test]
fn empty_rows_and_constant_or_duplicate_columns_do_no_harm() {
    let mut draw = draws();
    let row = |index: usize| match (index % 5, draw()) {
        (0, _) => (vec![], 3.0),
        (_, x) => (vec![(0, x), (1, x), (3, 7.0)], 2.0 * x),
    };
    let (rows, targets) = (0..50).map(row).unzip();
    let reference = Reference::new(rows, targets, Loss::Square);
    let constant = Reference { targets: vec![4.0; 50], ..reference.clone() };
    for (device, sparse) in DEVICES.iter().flat_map(|device| [(device, false), (device, true)]) {
        for solver in [Solver::auto(), Solver::katyusha()] {
            let solution = reference.problem(sparse).solve(device, solver.clone()).unwrap();
            reference.assert_solved(&solution, reference.polished(solution.model()));
            let solution = constant.problem(sparse).solve(device, solver).unwrap();
            assert!(solution.converged() && constant.objective(solution.model()) == 0.0);
        }
    }
}

#[cfg(feature = "sprs")]
#[test]
fn sprs_matrices_convert_in_either_order() {
    let by_rows = sprs::CsMat::new((2, 3), vec![0, 2, 3], vec![0, 2, 1], vec![1.0, 2.0, 3.0]);
    for matrix in [by_rows.to_csc(), by_rows] {
        assert_eq!(
            gradwell::Features::from(&matrix).to_dense().unwrap(),
            array![[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]
        );
    }
}
