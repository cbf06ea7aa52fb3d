//! What the solvers ask of a device.

use gradwell::{Adam, Counters, Device, Loss, Problem, Solver};

use super::reference::Reference;

/// On a device of its own, so that no other test is counted.
fn counted(problem: &Problem, solver: Solver) -> (Counters, u64) {
    let solution = problem.solve(&Device::gpu().unwrap(), solver.tolerance(0.0)).unwrap();
    (solution.report().counters(), solution.report().steps())
}

/// The dispatches in a step, which must take no readback.
fn per_step(problem: &Problem, solver: &Solver) -> u64 {
    let [(few, few_steps), (many, steps)] =
        [64, 8].map(|batch| counted(problem, solver.clone().batch(batch).epochs(2)));
    assert_eq!(many.readbacks, few.readbacks);
    (many.dispatches - few.dispatches).div_ceil(steps - few_steps)
}

#[test]
fn a_step_takes_three_dispatches_and_no_readback() {
    let reference = Reference::correlated(256, Loss::Softmax);
    for solver in [
        Solver::saga(),
        Solver::sag(),
        Solver::svrg(),
        Solver::sdca(),
        Solver::katyusha(),
        Solver::sgd(),
    ] {
        for sparse in [false, true] {
            assert_eq!(per_step(&reference.problem(sparse), &solver), 3, "{}", solver.name());
        }
    }
    assert_eq!(per_step(&reference.problem(false), &Adam::default().into()), 3);
}

#[test]
fn full_gradient_methods_read_back_only_at_checks() {
    let problem = Reference::correlated(256, Loss::Logistic).problem(false);
    for (solver, between) in [(Solver::lbfgs(), 5), (Solver::fista(), 10)] {
        // The start and two rounds are checked, and a check reads twice.
        assert_eq!(counted(&problem, solver.epochs(2 * between)).0.readbacks, 6);
    }
}

#[test]
fn memory_is_the_data_and_a_few_values_for_each_row() {
    let bytes = |rows, sparse| {
        let problem = if sparse {
            Reference::words(rows, 3000)
        } else {
            Reference::correlated(rows, Loss::Logistic)
        }
        .problem(sparse);
        let solution = problem.solve(&Device::cpu(), Solver::saga().epochs(2)).unwrap();
        solution.report().counters().bytes_allocated as usize
    };
    // 21 columns padded to 24; a start, and pairs for 8 words, the intercept and a centred column.
    for (sparse, row) in [(false, 24), (true, 21)] {
        let each = (bytes(4000, sparse) - bytes(3000, sparse)) as f64 / 4000.0;
        assert!(each <= row as f64 + 14.0, "{each} values for each row of {row}");
    }
}
