use gradwell::{Activation, Adam, Loss, Mlp, Model, Sgd, Solver};

use super::scratch;
use crate::close::assert_names;
use crate::rig::DEVICES;
use crate::solvers::reference::Reference;

#[test]
fn a_networks_checkpoint_names_what_differs() {
    let (cpu, (_folder, path)) = (&DEVICES[0], scratch());
    let reference = Reference::correlated(50, Loss::Logistic);
    let (mlp, data) = (Mlp::new(&[4]).epochs(3), reference.dataset(false));
    mlp.clone().checkpoint(&path).train(cpu, &data).unwrap();
    let saved = std::fs::read(&path).unwrap();
    let resume = |mlp: Mlp, data| mlp.checkpoint(&path).resume(&path).train(cpu, &data);
    let settings = [
        (Mlp::new(&[5]), "hidden layers: [4] in it, [5] here"),
        (mlp.clone().activation(Activation::Tanh), "activations"),
        (mlp.clone().rule(Adam::new(0.5)), "0.5 here"),
        (mlp.clone().rule(Sgd::new(0.001)), "sgd here"),
        (mlp.clone().batch(8), "batch: 64 in it, 8 here"),
        (mlp.clone().seed(1), "seed"),
        (mlp.clone().standardize(false), "standardizing"),
        (mlp.clone().early_stopping(0.2, 3), "patience"),
        (mlp.clone().epochs(2), "reached epoch 3"),
    ];
    for (other, cause) in settings {
        assert!(assert_names(resume(other, data.clone()), &["run.ckpt", cause]).is_bad_input());
    }
    type Edit = fn(&mut Reference);
    let edits: [(Edit, &str); 4] = [
        (|data| data.rows[49][19].1 += 1e-3, "values differ"),
        (|data| data.targets[7] = 1.0 - data.targets[7], "labels differ"),
        (|data| data.weights[7] = 2.0, "weights differ"),
        (|data| *data = Reference::correlated(51, Loss::Logistic), "rows: 50 in it, 51 here"),
    ];
    for (edit, cause) in edits {
        let mut other = reference.clone();
        edit(&mut other);
        assert_names(resume(mlp.clone(), other.dataset(false)), &[cause]);
    }
    assert_eq!(std::fs::read(&path).unwrap(), saved);
    assert_names(Model::load(&path), &["\"checkpoint\""]);
    assert_names(reference.problem(false).solve(cpu, Solver::auto().resume(&path)), &["mlp in it"]);
}

#[test]
fn a_solvers_checkpoint_names_what_differs() {
    let (cpu, (_folder, path)) = (&DEVICES[0], scratch());
    let reference = Reference::correlated(50, Loss::Logistic).chained(0.01);
    let (problem, solver) = (reference.problem(false), Solver::svrg_admm().epochs(6));
    problem.solve(cpu, solver.clone().checkpoint(&path)).unwrap();
    let cases = [
        (problem.clone().l2(0.5), solver.clone(), "l2"),
        (problem.clone().l1(0.5), solver.clone(), "l1"),
        (problem.clone().intercept(false), solver.clone(), "intercept"),
        (reference.clone().chained(0.02).problem(false), solver.clone(), "strength"),
        (problem.clone(), Solver::sag_admm(), "svrg-admm in it, sag-admm here"),
        (problem.clone(), solver.clone().rho(3.0), "rho: unset in it, 3 here"),
        (problem.clone(), solver.clone().seed(4), "seed"),
        (problem.clone(), solver.clone().batch(4), "batch"),
    ];
    for (problem, solver, cause) in cases {
        assert_names(problem.solve(cpu, solver.resume(&path)), &["another run", cause]);
    }
}

#[test]
fn an_unwritable_checkpoint_is_reported_before_any_step() {
    let (data, (_folder, path)) =
        (Reference::correlated(50, Loss::Square).dataset(false), scratch());
    let mlp = Mlp::new(&[4]).checkpoint(path.join("below"));
    let failed = mlp.train_with(&DEVICES[0], &data, |_| panic!("it has started"));
    assert_names(failed, &["below", "cannot be written"]);
}
