//! Graphs, total variation and overlapping groups.

use gradwell::diagnostics::registries::losses;
use gradwell::ndarray::array;
use gradwell::{Dataset, Features, Loss, Problem, Solution, Solver, Structure};

use super::reference::{Reference, draws, layer};
use crate::rig::DEVICES;

pub const CONVERGENT: [&str; 6] =
    ["multiplier", "admm", "linearized-admm", "sag-admm", "sdca-admm", "svrg-admm"];
pub const ONLINE: [&str; 4] = ["ol-admm", "stoc-admm", "opg-admm", "rda-admm"];

/// Those of these solvers that take the problem.
pub fn fitting<'a>(problem: &'a Problem, names: &'a [&str]) -> impl Iterator<Item = Solver> {
    names
        .iter()
        .map(|name| Solver::named(name).unwrap())
        .filter(|solver| problem.check(solver).is_ok())
}

/// With uneven weights and many zeros: the lasso, total variation, a signed graph, overlapping groups
/// alone, and all together.
fn variants(loss: Loss) -> [Reference; 5] {
    let mut base = Reference { l2: 0.02, ..Reference::correlated(120, loss) };
    for (index, row) in base.rows.iter_mut().enumerate() {
        row.retain(|(column, _)| (index + column) % 3 != 0);
        base.weights[index] = (index % 4) as f64;
    }
    let edges =
        ((0..30).map(|at| (at % 20, at * 7 % 19, [1.0, -0.5, 2.0][at % 3])).collect(), 0.01);
    let groups = ((0..6).map(|at| (3 * at..3 * at + 5).collect()).collect(), 0.03);
    [
        Reference { l1: 0.02, ..base.clone() },
        Reference { intercept: false, ..base.clone().chained(0.03) },
        Reference { edges: Clone::clone(&edges), l2: 0.0, l1: 0.02, ..base.clone() },
        Reference { groups: Clone::clone(&groups), l2: 0.0, ..base.clone() },
        Reference { edges, groups, l1: 0.005, ..base },
    ]
}

fn lowest(reference: &Reference, solutions: &[Solution]) -> f64 {
    let found = solutions.iter().map(|solution| reference.objective(solution.model()));
    found.fold(reference.polished(solutions[0].model()), f64::min)
}

#[test]
fn the_convergent_methods_certify_every_structure_under_every_loss() {
    for reference in losses().flat_map(variants) {
        let problem = reference.problem(false);
        let solve = |solver| problem.solve(&DEVICES[0], solver).unwrap();
        let solutions: Vec<_> = fitting(&problem, &CONVERGENT).map(solve).collect();
        let solvers = match reference.loss {
            Loss::Poisson | Loss::Gamma => 1,
            Loss::Hinge | Loss::Quantile => 2,
            _ => 6,
        };
        assert_eq!(solutions.len(), solvers);
        let lowest = lowest(&reference, &solutions);
        solutions.iter().for_each(|solution| reference.assert_solved(solution, lowest));
    }
}

#[test]
fn the_online_methods_close_in_under_every_loss() {
    for reference in losses().flat_map(variants) {
        let problem = reference.problem(true);
        let best = problem.solve(&DEVICES[0], Solver::auto()).unwrap();
        for solver in fitting(&problem, &ONLINE) {
            let [early, late] = [16, 400].map(|epochs| {
                let solution = problem.solve(&DEVICES[0], solver.clone().batch(4).epochs(epochs));
                reference.assert_honest(&solution.unwrap(), reference.objective(best.model()))
            });
            // Their rate promises a fifth.
            assert!(
                late < (early / 2.0).max(1e-3),
                "{} on {}: {early:e}, then {late:e}",
                solver.name(),
                reference.loss
            );
        }
    }
}

#[test]
fn dense_and_sparse_copies_agree_on_both_backends() {
    for loss in [Loss::Softmax, Loss::Hinge] {
        let [.., reference] = variants(loss);
        let problems = [false, true].map(|sparse| reference.problem(sparse));
        // A GPU's conjugate gradients stop only at every fourth iteration, so `admm` differs.
        let names = CONVERGENT.into_iter().chain(ONLINE).filter(|&name| name != "admm");
        for solver in fitting(&problems[0], &Vec::from_iter(names)) {
            let solve = |device| {
                problems
                    .each_ref()
                    .map(|problem| problem.solve(device, solver.clone().epochs(8)).unwrap())
            };
            // Centring the dense copy changes its course, but the backends must take the same one.
            for (cpu, gpu) in solve(&DEVICES[0]).iter().zip(solve(&DEVICES[1])) {
                let [cpu, gpu] = [cpu, &gpu].map(|solution| solution.rounds()[1].objective());
                assert!((gpu / cpu - 1.0).abs() < 1e-4, "{}: {gpu} for {cpu}", solver.name());
            }
        }
        let solve = |device| {
            problems.each_ref().map(|problem| problem.solve(device, Solver::auto()).unwrap())
        };
        let solutions: Vec<_> = DEVICES.iter().flat_map(solve).collect();
        let lowest = lowest(&reference, &solutions);
        solutions.iter().for_each(|solution| reference.assert_solved(solution, lowest));
    }
}

/// ½‖w − y‖², over the number of values.
pub fn nearest(y: &[f32]) -> Problem {
    let len = y.len();
    let identity =
        Features::csr(len, (0..=len).collect(), (0..len as u32).collect(), vec![1.0; len]);
    let data = Dataset::values(identity.unwrap(), y).unwrap();
    Problem::new(&data, Loss::Square).l2(0.0).intercept(false)
}

#[track_caller]
pub fn assert_weights(solution: &Solution, wanted: &[f64]) {
    let (found, name) = (layer(solution.model()).0, solution.solver());
    let agrees = |(found, wanted): (&f64, &f64)| (found - wanted).abs() < 2e-3;
    assert!(
        solution.converged() && found.iter().zip(wanted).all(agrees),
        "{name}: {found} for {wanted:?}"
    );
}

#[test]
fn the_answer_does_not_depend_on_the_starting_rho() {
    let problem = nearest(&[0.0, 0.0, 3.0, 3.0]).structure(Structure::total_variation(0.25));
    for device in &*DEVICES {
        for solver in fitting(&problem, &CONVERGENT) {
            for rho in [0.01, 1.0, 100.0] {
                let solution = problem.solve(device, solver.clone().rho(rho)).unwrap();
                assert_weights(&solution, &[0.5, 0.5, 2.5, 2.5]);
                let [first, last] =
                    [solution.rounds()[0].residuals(), solution.report().residuals()]
                        .map(Option::unwrap);
                assert!(first.rho() == rho && solution.gap().is_some_and(|gap| gap <= 1e-4));
                assert!(first.dual() > 1.0 && last.primal().max(last.dual()) < 1e-3, "{last:?}");
            }
        }
    }
}

#[test]
fn with_no_gap_a_large_baseline_or_a_weak_penalty_does_not_end_a_run_early() {
    let mut draw = draws();
    let signal: Vec<_> =
        (0..60).map(|at| f64::from(at / 20) + (16.0 * draw()).round() / 64.0).collect();
    let rows = (0..60).map(|at| vec![(at, 1.0)]).collect();
    let steps = Reference::new(rows, signal, Loss::Square).chained(0.01);
    // More features than rows, so the penalty alone picks among exact fits.
    let wide = Reference::correlated(10, Loss::Square).chained(1e-4);
    for reference in [steps, wide].map(|given| Reference { l2: 0.0, intercept: false, ..given }) {
        let known = reference.problem(false).l2(1e-9).solve(&DEVICES[0], Solver::auto()).unwrap();
        // Adding to every weight changes neither their differences nor, with these targets, the loss.
        let mut raised = reference.clone();
        for (target, row) in raised.targets.iter_mut().zip(&raised.rows) {
            *target += 100.0 * row.iter().map(|entry| entry.1).sum::<f64>();
        }
        let problem = raised.problem(false);
        for solver in fitting(&problem, &CONVERGENT) {
            let solution = problem.solve(&DEVICES[0], solver).unwrap();
            let excess =
                raised.objective(solution.model()) / reference.objective(known.model()) - 1.0;
            assert!(!solution.converged() || excess < 1e-2, "{}: {excess:e}", solution.solver());
        }
    }
}

#[test]
fn a_very_strong_penalty_is_not_taken_for_divergence() {
    let reference = Reference::correlated(200, Loss::Huber).chained(1e3);
    let problem = reference.problem(false);
    let best = reference.objective(problem.solve(&DEVICES[0], Solver::auto()).unwrap().model());
    for solver in fitting(&problem, &[&CONVERGENT[..], &ONLINE].concat()) {
        let solution = problem.solve(&DEVICES[0], solver).unwrap();
        assert!(reference.assert_honest(&solution, best) < 1e-3, "{}", solution.solver());
    }
}

#[test]
fn odd_edges_and_groups_mean_what_the_docs_say() {
    let (none, strength): (Vec<usize>, _) = (Vec::new(), 0.5 / 3.0);
    let cases = [
        (Structure::graph([(0, 1)], strength), [2.5, 0.5, 4.0]),
        (Structure::graph([(0, 1), (1, 0)], strength), [2.0, 1.0, 4.0]),
        (Structure::graph([(0, 1, 2.0), (1, 2, 0.0)], strength), [2.0, 1.0, 4.0]),
        (Structure::graph([(0, 1, -1.0)], strength), [2.5, -0.5, 4.0]),
        (Structure::graph([(0, 0)], strength), [3.0, 0.0, 4.0]),
        (Structure::graph([(0, 0, -1.0)], strength), [2.0, 0.0, 4.0]),
        (Structure::groups([none.clone()], strength), [3.0, 0.0, 4.0]),
        (Structure::groups([vec![0, 0], none.clone()], strength), [2.5, 0.0, 4.0]),
        (Structure::groups([vec![0, 2], none, vec![2, 0]], strength), [2.4, 0.0, 3.2]),
    ];
    for (structure, wanted) in cases {
        for solver in [Solver::auto(), Solver::linearized_admm(), Solver::sdca_admm()] {
            let problem = nearest(&[3.0, 0.0, 4.0]).structure(structure.clone());
            // A weight's error is about the root of the gap.
            assert_weights(&problem.solve(&DEVICES[0], solver.tolerance(1e-6)).unwrap(), &wanted);
        }
    }
}

#[test]
fn an_image_has_edges_across_and_down_and_none_round_its_sides() {
    let (across, down) = (
        (0..20).filter(|at| at % 5 != 4).map(|at| (at, at + 1, 1.0)),
        (0..15).map(|at| (at, at + 5, 1.0)),
    );
    let reference = Reference {
        edges: (across.chain(down).collect(), 0.02),
        ..Reference::correlated(120, Loss::Huber)
    };
    let as_graph = reference.problem(false).solve(&DEVICES[0], Solver::auto()).unwrap();
    let problem = reference.problem(false).structure(Structure::total_variation_2d(4, 5, 0.02));
    reference.assert_solved(
        &problem.solve(&DEVICES[1], Solver::auto()).unwrap(),
        reference.objective(as_graph.model()),
    );
}

#[test]
fn zeros_and_ties_are_exact() {
    let lasso = Reference { l1: 0.02, ..Reference::correlated(300, Loss::Logistic) };
    let zeros = |solution: &Solution| layer(solution.model()).0.mapv(|w| w == 0.0);
    let known = zeros(&lasso.problem(false).solve(&DEVICES[0], Solver::fista()).unwrap());
    // Total variation makes (1, 1, 1, 5, 5, −0.5) of this, and the L1 penalty then takes 1.5 from each.
    let steps = nearest(&[0.5, 1.0, 0.5, 6.5, 5.5, -1.5])
        .l1(1.5 / 6.0)
        .structure(Structure::total_variation(1.0 / 6.0));
    for device in &*DEVICES {
        for solver in fitting(&steps, &CONVERGENT) {
            assert_eq!(zeros(&lasso.problem(false).solve(device, solver.clone()).unwrap()), known);
            let w = layer(steps.solve(device, solver).unwrap().model()).0;
            assert_eq!(w, array![[0.0, 0.0, 0.0, w[(0, 3)], w[(0, 3)], 0.0]]);
            assert!((w[(0, 3)] - 3.5).abs() < 0.05);
        }
    }
}

#[test]
fn unscaled_and_empty_columns_are_certified() {
    for loss in [Loss::Logistic, Loss::Square, Loss::Hinge] {
        let mut reference = Reference::correlated(300, loss).chained(0.01);
        for (column, value) in reference.rows.iter_mut().flatten() {
            let scale = if *column % 7 == 3 { 0.0 } else { 10_f64.powi(*column as i32 % 5 - 2) };
            *value = f64::from(((*value + 2.0) * scale) as f32);
        }
        let solutions = DEVICES
            .each_ref()
            .map(|device| reference.problem(false).solve(device, Solver::auto()).unwrap());
        let lowest = lowest(&reference, &solutions);
        solutions.iter().for_each(|solution| reference.assert_solved(solution, lowest));
    }
}

/// Some drivers silently stop a thread's long loops.
#[test]
fn a_node_of_the_highest_degree_and_the_largest_group_are_summed_whole() {
    let problem = nearest(&Vec::from_iter((0..16_385).map(|at| (1 + at % 3) as f32)));
    let star = Structure::graph((1..16_385).map(|leaf| (0, leaf)), 1e-5);
    for structure in [star, Structure::groups([0..8192, 8191..16_383], 5e-3)] {
        let (problem, solver) =
            (problem.clone().structure(structure), Solver::linearized_admm().epochs(10));
        let [cpu, gpu] = DEVICES
            .each_ref()
            .map(|device| problem.solve(device, solver.clone()).unwrap().rounds()[1]);
        assert!((gpu.objective() / cpu.objective() - 1.0).abs() < 1e-4, "{gpu:?} for {cpu:?}");
    }
}
