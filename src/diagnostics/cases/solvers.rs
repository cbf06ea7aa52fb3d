//! Short runs of the solvers that together launch every kernel of a linear model.

use ndarray::Array2;

use super::{Case, Outputs};
use crate::device::Csr;
use crate::diagnostics::synthetic::{Shape, noise, noise_matrix, problem_data};
use crate::linear::{DesignMatrix, LinearObjective, Preconditioning, Restriction};
use crate::penalty::Penalty;
use crate::solvers::{OnLinear, SOLVERS};
use crate::{
    Constraint, Dataset, Device, Features, Loss, Problem, Result, Snapshot, Solver, Structure,
};

/// This has enough rows for its sums to be taken in parts.
const DENSE: Shape = Shape { rows: 1100, features: 18, stored: None };
const WIDE: Shape = Shape { rows: 90, features: 150, stored: None };
const SPARSE: Shape = Shape { rows: 300, features: 40, stored: Some(6) };
/// This has enough columns for steps to skip some.
const WIDE_SPARSE: Shape = Shape { rows: 120, features: 5000, stored: Some(40) };
/// This is large enough for L-BFGS and FISTA to look ahead.
const LARGE: Shape = Shape { rows: 2100, features: 500, stored: None };

/// Adds a penalty or a constraint to a problem that has a ridge.
type Penalize = fn(Problem) -> Problem;

/// A solver on a synthetic problem.
struct Run {
    shape: Shape,
    loss: Loss,
    penalize: Penalize,
    solver: Solver,
}

impl Run {
    fn into_case(self) -> Case {
        let Self { shape, loss, penalize, solver } = self;
        // Steps that overlap have no one right result.
        let solver = if solver.is_deterministic() { solver } else { solver.batch(1) };
        Case::new(format!("{}, {loss}, {shape}", solver.name()), move |device| {
            sample(device, &penalize(Problem::new(&shape.dataset(loss)?, loss).l2(0.1)), &solver)
        })
    }
}

pub(super) fn all() -> Vec<Case> {
    let mut cases = Vec::from_iter(runs().into_iter().map(Run::into_case));
    cases.extend([
        Case::new("lbfgs, uneven rows", |device| {
            sample(device, &uneven_rows()?, &Solver::lbfgs().epochs(2))
        }),
        Case::new("duality gap, uneven rows", |device| {
            objective_and_gap(device, &uneven_rows()?, Solver::saga().batch(2500))
        }),
        Case::new("duality gap, two classes", |device| {
            objective_and_gap(device, &two_classes()?, Solver::lbfgs())
        }),
        Case::new("duality gap, ten classes", |device| {
            objective_and_gap(device, &ten_classes()?, Solver::lbfgs())
        }),
        Case::new("asaga, overlapping steps", |device| {
            let problem = Problem::new(&SPARSE.dataset(Loss::Logistic)?, Loss::Logistic).l2(0.01);
            let minimum = problem.solve(device, Solver::asaga().epochs(40))?.objective();
            Ok(vec![vec![minimum as f32]])
        }),
        Case::new("a few weights, dense", |device| restricted(device, WIDE, Loss::Softmax)),
        Case::new("a few weights, sparse", |device| restricted(device, SPARSE, Loss::Softmax)),
        Case::new("newton-cg, ten classes", |device| {
            sample(device, &ten_classes()?, &Solver::newton_cg().epochs(4))
        }),
    ]);
    cases
}

/// The listed runs, then one with only a ridge for each loss or solver that they leave out.
fn runs() -> Vec<Run> {
    let mut runs = listed_runs();
    let ridge_run = |loss, solver| Run { shape: DENSE, loss, penalize: |problem| problem, solver };
    for loss in Loss::for_linear_models() {
        if runs.iter().all(|run| run.loss != loss) {
            let solver = if loss.has_log_link() {
                Solver::newton_cg().epochs(4)
            } else {
                Solver::sdca().epochs(2)
            };
            runs.push(ridge_run(loss, solver));
        }
    }
    for spec in SOLVERS.iter() {
        if !matches!(spec.linear, OnLinear::Auto | OnLinear::Refused(_))
            && runs.iter().all(|run| run.solver.name() != spec.name)
            && let Ok(solver) = Solver::named(spec.name)
        {
            runs.push(ridge_run(Loss::Logistic, solver.epochs(6)));
        }
    }
    runs
}

fn listed_runs() -> Vec<Run> {
    use Loss::{
        Hinge, Huber, Logistic, Poisson, Quantile, SmoothedHinge, Softmax, Square, SquaredHinge,
    };

    let ridge: Penalize = |problem| problem;
    let lasso: Penalize = |problem| problem.l1(0.003);
    let strong_lasso: Penalize = |problem| problem.l1(0.1);
    let boxed: Penalize = |problem| problem.bounds(-0.02, 0.1);
    let grouped: Penalize =
        |problem| problem.structure(Structure::groups([0..3, 3..4, 6..11], 0.02));
    let fused: Penalize = |problem| problem.l1(0.003).structure(Structure::total_variation(0.01));
    let overlapping: Penalize = |problem| {
        let graph = Structure::graph([(0, 7, 2.0), (3, 1, -0.5), (7, 3, 1.0)], 0.01);
        problem.structure(graph.and(Structure::groups([0..5, 3..9, 8..9], 0.02)))
    };
    let constrained: Penalize = |problem| {
        let matrix = |columns| {
            Array2::from_shape_fn((3, columns), |(i, j)| ((i * 7 + j * j) % 5) as f32 - 2.0)
        };
        problem.structure(Constraint::new(matrix(18)).b(matrix(2)).c([0.1, 0.0, -0.2]).l1(0.01))
    };
    let svrg_with_options = Solver::svrg().importance(true).snapshot(Snapshot::Mean);
    let run = |shape, loss, penalize, solver| Run { shape, loss, penalize, solver };
    vec![
        run(DENSE, Logistic, ridge, Solver::lbfgs().epochs(22)),
        run(SPARSE, Softmax, ridge, Solver::lbfgs().epochs(22)),
        run(LARGE, Logistic, ridge, Solver::lbfgs().epochs(4)),
        run(LARGE, Softmax, lasso, Solver::fista().epochs(4)),
        run(WIDE, Square, fused, Solver::linearized_admm().epochs(2)),
        run(SPARSE, SquaredHinge, ridge, Solver::lbfgs().epochs(4)),
        run(WIDE, Softmax, grouped, Solver::fista().epochs(8)),
        run(DENSE, Huber, boxed, Solver::gradient_descent().epochs(6)),
        run(DENSE, Softmax, ridge, Solver::newton_cg().epochs(4)),
        run(WIDE, Logistic, ridge, Solver::newton_cg().epochs(4)),
        run(WIDE, Poisson, strong_lasso, Solver::working_set()),
        run(DENSE, Quantile, ridge, Solver::multiplier().epochs(4)),
        run(DENSE, Logistic, lasso, Solver::saga().batch(275).epochs(2)),
        run(DENSE, Hinge, ridge, Solver::multiplier().epochs(4)),
        run(WIDE, Square, lasso, Solver::saga().epochs(2)),
        run(WIDE_SPARSE, Softmax, lasso, Solver::saga().batch(8).epochs(2)),
        run(SPARSE, Logistic, ridge, Solver::sag().line_search(true).epochs(2)),
        run(DENSE, SmoothedHinge, ridge, svrg_with_options.epochs(4)),
        run(SPARSE, Logistic, grouped, Solver::katyusha().epochs(4)),
        run(WIDE_SPARSE, Logistic, ridge, Solver::sdca().batch(8).epochs(2)),
        run(DENSE, Hinge, lasso, Solver::sdca().epochs(2)),
        run(SPARSE, Huber, ridge, Solver::sdca().epochs(2)),
        run(SPARSE, Logistic, ridge, Solver::point_saga().epochs(2)),
        run(SPARSE, Logistic, lasso, Solver::asaga().epochs(2)),
        run(WIDE, Huber, boxed, Solver::asaga().epochs(2)),
        run(WIDE, Square, grouped, Solver::finito().epochs(2)),
        run(WIDE_SPARSE, Logistic, lasso, Solver::catalyst().batch(8).epochs(4)),
        run(SPARSE, Softmax, ridge, Solver::online_newton().epochs(2)),
        run(SPARSE, Softmax, overlapping, Solver::multiplier().epochs(4)),
        run(DENSE, Logistic, fused, Solver::admm().epochs(4)),
        run(SPARSE, Square, overlapping, Solver::linearized_admm().epochs(6)),
        run(SPARSE, Hinge, fused, Solver::ol_admm().epochs(2)),
        run(SPARSE, Softmax, fused, Solver::stoc_admm().epochs(2)),
        run(DENSE, Logistic, constrained, Solver::opg_admm().epochs(2)),
        run(WIDE, Huber, overlapping, Solver::rda_admm().epochs(2)),
        run(SPARSE, Logistic, fused, Solver::sag_admm().epochs(2)),
        run(SPARSE, Logistic, overlapping, Solver::sdca_admm().epochs(2)),
        run(WIDE_SPARSE, Softmax, fused, Solver::svrg_admm().epochs(4)),
    ]
}

/// Sparse rows of which a few are long. There are enough for sums to be kept in workgroup memory.
fn uneven_rows() -> Result<Problem> {
    let mut rows = Csr::empty(3000);
    let values = noise(4000, 1);
    for row in 0..2500 {
        let stored = if row % 400 < 2 { 2900 - row / 2 } else { row % 40 };
        let stride = if stored > 40 { 1 } else { 1 + row % 70 };
        let value = |entry: usize| values[(row + entry) % 4000] / (stored as f32).sqrt();
        rows.push_row((0..stored).map(|entry| (entry * stride, value(entry))));
    }
    let data = Dataset::classes(Features::from(rows), (0..2500).map(|row| row * row % 7 < 2))?;
    Ok(Problem::new(&data, Loss::Logistic).l2(0.1))
}

fn two_classes() -> Result<Problem> {
    let data = Shape { rows: 5000, features: 70, stored: None }.dataset(Loss::Logistic)?;
    Ok(Problem::new(&data, Loss::Logistic).l2(0.01))
}

fn ten_classes() -> Result<Problem> {
    let data = Dataset::classes(noise_matrix(333, 270, 1), (0..333).map(|row| row % 13 % 10))?;
    Ok(Problem::new(&data, Loss::Softmax).l2(0.1))
}

/// The loss's gradient and Hessian in some of the weights, as the working-set solver takes them.
fn restricted(device: &Device, shape: Shape, loss: Loss) -> Result<Outputs> {
    let design = DesignMatrix::upload(device, &problem_data(shape.dataset(loss)?, loss), None)?;
    let (stream, penalty) = (&mut device.stream(), Penalty::new(0.0, 0.0));
    let objective =
        LinearObjective::new(&design, &penalty, None, Preconditioning::Identity, stream)?;
    let point = Vec::from_iter(noise(design.width() * design.classes, 2).iter().map(|w| 0.1 * w));
    let point = device.upload(stream, &point)?;
    objective.fetch_gradient_at(stream, &point)?;
    let indices = Vec::from_iter((0..design.penalized_len()).filter(|index| index % 17 < 3));
    let set = Restriction::on_device(&design, stream, indices, None)?;
    let gradient = objective.restricted_gradient(stream, &set)?.iter().map(|&g| g as f32).collect();
    Ok(vec![gradient, objective.restricted_hessian(stream, &set, design.rows())?])
}

fn sample(device: &Device, problem: &Problem, solver: &Solver) -> Result<Outputs> {
    Ok(vec![problem.point_after_two_rounds(device, solver)?])
}

fn objective_and_gap(device: &Device, problem: &Problem, solver: Solver) -> Result<Outputs> {
    let solution = problem.solve(device, solver.epochs(1))?;
    let gap = Vec::from_iter(solution.gap().map(|gap| gap as f32));
    Ok(vec![vec![solution.objective() as f32], gap])
}
