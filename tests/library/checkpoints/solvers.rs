use gradwell::ndarray::{Array2, array};
use gradwell::{
    Adam, Average, Constraint, Dataset, Device, Loss, Problem, Recipe, Round, Sampling, Schedule,
    Snapshot, Solution, Solver,
};

use super::{scratch, stop_if};
use crate::close::assert_close;
use crate::rig::{DEVICES, fixture};
use crate::solvers::reference::{Reference, layer};

/// Every named solver, and every option that has a state of its own. No steps overlap.
fn solvers() -> impl Iterator<Item = Solver> {
    let options = [
        Solver::sag().line_search(true),
        Solver::svrg().snapshot(Snapshot::Mean),
        Solver::svrg().snapshot(Snapshot::Random).sgd_start(true),
        Solver::svrg().importance(true),
        Solver::saga().precondition(true),
        Solver::svrg().sampling(Sampling::Cyclic),
        Recipe::new(Adam::new(0.02)).langevin(1e-3).into(),
        Solver::sgd().average(Average::uniform()),
        Solver::sgd().schedule(Schedule::step(7, 0.5)),
        Recipe::new(Adam::new(0.02)).average(Average::uniform()).into(),
    ];
    let named = Solver::names().map(|name| Solver::named(name).unwrap());
    let named =
        named.map(|solver| if solver.is_deterministic() { solver } else { solver.batch(1) });
    named.chain(options).map(|solver| solver.epochs(24))
}

const WIDE: [usize; 2] = [1, 6];

fn problems() -> Vec<Problem> {
    let base = |loss| Reference { l2: 0.02, ..Reference::correlated(96, loss) };
    let groups = ((0..6).map(|at| (3 * at..3 * at + 5).collect()).collect(), 0.03);
    let mixing = Array2::from_shape_fn((20, 4), |(row, at)| -f32::from(row % 4 == at));
    let subspace = Constraint::new(Array2::<f32>::eye(20)).b(mixing).l1(0.01);
    vec![
        base(Loss::Logistic).problem(false),
        Reference { l1: 1e-3, ..Reference::words(96, 3000) }.problem(true),
        Reference { groups, ..base(Loss::Softmax).chained(0.02) }.problem(false),
        base(Loss::Hinge).problem(true),
        base(Loss::Hinge).chained(0.02).problem(false),
        Reference { bounds: (-0.1, 0.2), l1: 0.01, ..base(Loss::Huber) }.problem(false),
        Reference::words(96, 3000).problem(true),
        base(Loss::Square).problem(false).structure(subspace),
    ]
}

/// Runs to this round on one device, and from there on another.
fn broken(problem: &Problem, solver: &Solver, round: usize, [from, to]: [&Device; 2]) -> Solution {
    let ((_folder, path), mut rounds) = (scratch(), 0..);
    let observer = |_: &Round| stop_if(rounds.next() == Some(round));
    let first = problem.solve_with(from, solver.clone().checkpoint(&path), observer).unwrap();
    let resumed = problem.solve(to, solver.clone().resume(&path)).unwrap();
    assert!(resumed.report().resumed_from_epoch().unwrap() <= first.report().epochs());
    resumed
}

#[track_caller]
fn assert_same_bits(found: &Solution, wanted: &Solution) {
    let course = |solution: &Solution| {
        let round = |round: &Round| (round.epochs(), round.objective().to_bits(), round.gap());
        (Vec::from_iter(solution.rounds().iter().map(round)), solution.report().steps())
    };
    assert_eq!(course(found), course(wanted));
    assert_eq!(found.model().weights(), wanted.model().weights());
    assert_eq!((found.gap(), found.split()), (wanted.gap(), wanted.split()));
}

fn each_pair(problems: &[Problem], mut test: impl FnMut(&Problem, &Solver)) {
    for (index, problem) in problems.iter().enumerate() {
        // STOC-ADMM would take seconds to factor the wide problems' matrices.
        let is_quick = |solver: &Solver| solver.name() != "stoc-admm" || !WIDE.contains(&index);
        for solver in solvers().filter(|solver| problem.check(solver).is_ok()).filter(is_quick) {
            println!("problem {index}, {solver:?}");
            test(problem, &solver);
        }
    }
}

#[test]
fn every_solver_resumes_to_the_same_bits() {
    let cpu = &DEVICES[0];
    each_pair(&problems(), |problem, solver| {
        let unbroken = problem.solve(cpu, solver.clone()).unwrap();
        for round in [0, 1, 2, 5, 6, usize::MAX] {
            assert_same_bits(&broken(problem, solver, round, [cpu; 2]), &unbroken);
        }
    });
}

#[test]
fn every_solver_resumes_on_a_gpu_and_across_backends() {
    let [cpu, gpu] = DEVICES.each_ref();
    each_pair(&problems()[..4], |problem, solver| {
        let solver = &solver.clone().epochs(12);
        let unbroken = problem.solve(gpu, solver.clone()).unwrap();
        assert_same_bits(&broken(problem, solver, 2, [gpu; 2]), &unbroken);
        for devices in [[gpu, cpu], [cpu, gpu]] {
            let (moved, stayed) =
                (broken(problem, solver, 2, devices), problem.solve(devices[0], solver.clone()));
            // The first round on the other backend differs by rounding alone.
            let [moved, stayed] = [moved, stayed.unwrap()]
                .map(|solution| solution.rounds().iter().take(4).next_back().unwrap().objective());
            assert!((moved / stayed - 1.0).abs() < 1e-3, "{moved} for {stayed}");
        }
    });
}

#[test]
fn a_run_that_met_its_epoch_limit_or_its_tolerance_goes_on_under_new_ones() {
    let (cpu, (_folder, path)) = (&DEVICES[0], scratch());
    each_pair(&problems()[..4], |problem, solver| {
        let unbroken = problem.solve(cpu, solver.clone()).unwrap();
        problem.solve(cpu, solver.clone().epochs(7).checkpoint(&path)).unwrap();
        assert_same_bits(&problem.solve(cpu, solver.clone().resume(&path)).unwrap(), &unbroken);
    });
    let (problem, saga) = (&problems()[0], Solver::saga());
    let loose = problem.solve(cpu, saga.clone().tolerance(1e-2).checkpoint(&path)).unwrap();
    let spelt_out = saga.clone().sampling(Sampling::WithoutReplacement);
    let tight = problem.solve(cpu, spelt_out.resume(&path)).unwrap();
    assert!(loose.report().epochs() < tight.report().epochs());
    assert_same_bits(&tight, &problem.solve(cpu, saga).unwrap());
}

#[test]
fn steps_that_overlap_resume_and_converge() {
    let reference = Reference { l1: 1e-3, l2: 0.01, ..Reference::words(200, 300) };
    let (problem, [cpu, gpu]) = (reference.problem(true), DEVICES.each_ref());
    let lowest = reference.objective(problem.solve(cpu, Solver::auto()).unwrap().model());
    let solvers = Solver::names().flat_map(Solver::named);
    let overlapping = Vec::from_iter(solvers.filter(|solver| !solver.is_deterministic()));
    assert!(!overlapping.is_empty());
    for solver in &overlapping {
        for devices in [[gpu, gpu], [gpu, cpu], [cpu, gpu]] {
            let resumed = broken(&problem, solver, 3, devices);
            assert_eq!(resumed.report().resumed_from_epoch(), Some(3));
            reference.assert_solved(&resumed, lowest);
        }
    }
}

#[test]
fn a_step_that_was_cut_stays_cut() {
    let mut reference = Reference::correlated(256, Loss::Square);
    reference.rows.iter_mut().flatten().for_each(|entry| entry.1 *= 40.0);
    let (problem, cpu) = (reference.problem(false), &DEVICES[0]);
    let solver = Solver::named("momentum").unwrap().epochs(30);
    let unbroken = problem.solve(cpu, solver.clone()).unwrap();
    assert!(unbroken.rounds()[1].objective() > 2.0 * unbroken.rounds()[0].objective());
    for round in 0..20 {
        assert_same_bits(&broken(&problem, &solver, round, [cpu; 2]), &unbroken);
    }
}

/// The fixture holds three epochs of SAGA, as an earlier build saved them.
#[test]
fn a_stored_checkpoint_resumes_on_every_backend() {
    let data = Dataset::values(array![[1.0], [2.0], [3.0], [4.0]], array![2.0, 1.0, 4.0, 3.0]);
    let problem = Problem::new(&data.unwrap(), Loss::Square).intercept(false).l2(0.5);
    for device in &*DEVICES {
        let solver = Solver::saga().resume(fixture("solver-checkpoint-1.safetensors"));
        let solution = problem.solve(device, solver.tolerance(1e-11)).unwrap();
        assert_eq!(solution.report().resumed_from_epoch(), Some(3));
        // Σxy / (Σx² + n·l2)
        assert_close(&[layer(solution.model()).0[[0, 0]] as f32], &[28.0 / 32.0]);
    }
}

#[test]
fn auto_goes_on_with_the_solver_that_another_device_chose() {
    let shape = gradwell::diagnostics::Shape { rows: 2000, features: 5000, stored: Some(30) };
    let problem = Problem::new(&shape.dataset(Loss::Logistic).unwrap(), Loss::Logistic);
    let problem = problem.l1(1e-4).l2(1.0 / 2000.0);
    let [cpu, gpu] = &*DEVICES;
    let [by_cpu, by_gpu] =
        [[cpu, gpu], [gpu, cpu]].map(|devices| broken(&problem, &Solver::auto(), 1, devices));
    assert_eq!([by_cpu.solver(), by_gpu.solver()], ["working-set", "fista"]);
    assert!(by_cpu.converged() && by_gpu.converged());
    assert!((by_cpu.objective() / by_gpu.objective() - 1.0).abs() < 1e-6);
    let zeros = [by_cpu, by_gpu].map(|solution| {
        solution.model().weights().layers().flat_map(|(w, _)| w).filter(|&&w| w == 0.0).count()
    });
    assert!(zeros[1] > 300 && zeros[0].abs_diff(zeros[1]) <= zeros[1] / 50, "{zeros:?}");
}
