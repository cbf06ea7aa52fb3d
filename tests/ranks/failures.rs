//! No rank waits for one that will not come.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gradwell::{Dataset, Device, Error, Loss, Mlp, Problem, Solver};

use crate::{Rows, devices, on_ranks};

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: gradwell::Result<T>, cause: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_rank_that_panics_in_a_run_fails_the_others() {
    on_ranks(3, |ranks, _| {
        let (rank, [_, share]) = (ranks.rank(), Rows::new(300, 5, false).sets(&ranks, 2));
        drop(ranks);
        let outcome = catch_unwind(AssertUnwindSafe(move || {
            let share = share;
            Mlp::new(&[4]).train_with(&Device::cpu(), &share, |progress| {
                assert!(rank != 1 || progress.epochs() < 2, "this rank fails on purpose");
                std::ops::ControlFlow::Continue(())
            })
        }));
        assert_eq!(outcome.is_err(), rank == 1);
        outcome.into_iter().for_each(|outcome| assert_says(outcome, "rank 1: it has left the job"));
    });
}

#[test]
fn an_error_reaches_the_ranks_that_are_at_work() {
    on_ranks(3, |ranks, _| {
        let [_, share] = Rows::new(300, 5, false).sets(&ranks, 2);
        let outcome = match ranks.rank() {
            2 => Solver::named("no such").map(drop),
            _ => {
                Problem::new(&share, Loss::Logistic).solve(&Device::cpu(), Solver::auto()).map(drop)
            }
        };
        let error = ranks.agree(outcome).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains("no such"), "{error}");
        assert_eq!(matches!(error, Error::Rank { rank: 2, .. }), ranks.rank() != 2);
        assert_says(ranks.agree(Ok(())), "rank 2");
    });
}

#[test]
fn ranks_with_other_settings_are_told_so() {
    on_ranks(2, |ranks, _| {
        let [_, share] = Rows::new(300, 5, false).sets(&ranks, 2);
        let problem = Problem::new(&share, Loss::Logistic).l2(0.1 + ranks.rank() as f64);
        assert_says(problem.solve(&Device::cpu(), Solver::auto()), "rank 1: it is out of step");
    });
}

#[test]
fn what_ranks_cannot_do_is_refused_by_all_and_the_job_goes_on() {
    on_ranks(2, |ranks, _| {
        let (rank, device) = (ranks.rank(), Device::cpu());
        let pool = |data: Dataset| data.pool(&ranks);
        assert_says(pool(Rows::new(50, 5 + rank, false).set(0..50, 2)), "rank 1 has 6 features");
        assert_says(
            pool(Rows::new(50, 5, false).set(0..50, 1 + rank)),
            "rank 0 has 5 features and 1 values",
        );
        let [_, share] = Rows::new(300, 5, false).sets(&ranks, 2);
        assert_says(pool(share.clone()), "already a share");
        let problem = Problem::new(&share, Loss::Logistic);
        assert_says(problem.solve(&device, Solver::saga()), "take several ranks: auto, lbfgs");
        assert_says(problem.solve(&device, Solver::svrg().importance(true)), "one process");
        assert_says(problem.solve(&devices(&ranks)[rank], Solver::auto()), "devices must be alike");
        assert_says(
            problem.clone().class_weight(0, 0.0).solve(&device, Solver::auto()),
            "two classes",
        );
        assert_says(problem.solve(&device, Solver::svrg().lr(1e30)), "diverged");
        assert!(problem.solve(&device, Solver::auto()).unwrap().converged());
    });
}

/// Only one rank has begun the program's own barrier, so on the same communicator the library's calls would
/// meet that.
#[test]
fn the_programs_own_calls_never_meet_the_librarys() {
    use mpi::traits::CommunicatorCollectives;
    on_ranks(2, |ranks, _| {
        let world = mpi::topology::SimpleCommunicator::world();
        let early = (ranks.rank() == 0).then(|| world.immediate_barrier());
        let [whole, share] = Rows::new(300, 5, false).sets(&ranks, 2);
        let [alone, shared] = [whole, share].map(|data| {
            Problem::new(&data, Loss::Logistic).solve(&Device::cpu(), Solver::auto()).unwrap()
        });
        early.unwrap_or_else(|| world.immediate_barrier()).wait();
        assert!((shared.objective() / alone.objective() - 1.0).abs() < 1e-6);
    });
}
