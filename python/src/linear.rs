//! Linear models: one fit, or a path of them.

use gradwell::ndarray::{Array2, Array3, Axis};
use gradwell::{Constraint, PathSettings, Problem, RegularizationPath, Solver, Structure};
use numpy::{IntoPyArray, PyArray2, PyArray3};
use pyo3::prelude::*;

use crate::data::{Dataset, Features};
use crate::devices::Choice;
use crate::model::Model;
use crate::runtime;

/// The attributes of `_convex.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    loss: String,
    l1: f64,
    l2: f64,
    intercept: bool,
    positive: bool,
    quantile: Option<f64>,
    delta: Option<f64>,
    /// The factor on whichever of the next four is given.
    strength: f64,
    groups: Option<Vec<Vec<usize>>>,
    edges: Option<Vec<(usize, usize, f64)>>,
    image: Option<(usize, usize)>,
    operator: Option<Py<Features>>,
    start: Option<Py<Model>>,
    solver: String,
    tol: Option<f64>,
    passes: Option<usize>,
    seed: u64,
}

impl Settings {
    fn problem(&self, data: &Dataset) -> gradwell::Result<Problem> {
        let low = if self.positive { 0.0 } else { f64::NEG_INFINITY };
        let mut problem = Problem::new(&data.0, self.loss.parse()?).l1(self.l1).l2(self.l2);
        problem = problem.intercept(self.intercept).bounds(low, f64::INFINITY);
        problem = self.quantile.into_iter().fold(problem, Problem::quantile);
        problem = self.delta.into_iter().fold(problem, Problem::huber_delta);
        problem = self.start.iter().map(|start| &start.get().0).fold(problem, Problem::start_from);
        let structures = [
            self.groups.clone().map(|groups| Structure::groups(groups, self.strength)),
            self.edges.clone().map(|edges| Structure::graph(edges, self.strength)),
            self.image
                .map(|(height, width)| Structure::total_variation_2d(height, width, self.strength)),
            self.operator
                .as_ref()
                .map(|matrix| Constraint::new(matrix.get().0.clone()).l1(self.strength).into()),
        ];
        Ok(structures.into_iter().flatten().fold(problem, Problem::structure))
    }

    fn solver(&self) -> gradwell::Result<Solver> {
        let solver = self
            .tol
            .into_iter()
            .fold(Solver::named(&self.solver)?.seed(self.seed), Solver::tolerance);
        Ok(self.passes.into_iter().fold(solver, Solver::epochs))
    }
}

#[pyclass(frozen, get_all, module = "gradwell._native")]
pub struct Solution {
    model: Py<Model>,
    objective: f64,
    gap: Option<f64>,
    tolerance: f64,
    converged: bool,
    capped: bool,
    separable: bool,
    passes: usize,
    solver: &'static str,
    device: String,
}

#[pyfunction]
pub fn solve(
    py: Python<'_>,
    data: &Dataset,
    settings: Settings,
    device: Choice,
) -> PyResult<Solution> {
    let (solution, device) = runtime::run(py, |interrupt| {
        let (problem, solver, device) =
            (settings.problem(data)?, settings.solver()?, device.open()?);
        Ok((problem.solve_with(&device, solver, |_| interrupt.flow())?, device))
    })?;
    Ok(Solution {
        objective: solution.objective(),
        gap: solution.gap(),
        tolerance: solution.tolerance(),
        converged: solution.converged(),
        capped: solution.capped(),
        separable: solution.separable(),
        passes: solution.report().epochs(),
        solver: solution.solver(),
        device: device.info().to_string(),
        model: Py::new(py, Model(solution.into_model()))?,
    })
}

#[pyclass(frozen, get_all, module = "gradwell._native")]
pub struct Path {
    /// The features that have a weight at some point, or else the first.
    features: Vec<usize>,
    /// Points by outputs by those features.
    weights: Py<PyArray3<f64>>,
    biases: Py<PyArray2<f64>>,
    labels: Option<Vec<String>>,
    converged: bool,
}

/// Solves at each pair of an L2 and an L1 penalty.
#[pyfunction]
pub fn path(
    py: Python<'_>,
    data: &Dataset,
    settings: Settings,
    penalties: Vec<(f64, f64)>,
    device: Choice,
) -> PyResult<Path> {
    let (path, (features, weights, biases)) = runtime::run(py, |interrupt| {
        let through = PathSettings::through(penalties).solver(settings.solver()?);
        let path = settings
            .problem(data)?
            .path_with(&device.open()?, &through, |_, _| interrupt.flow())?;
        let gathered = gather(&path);
        Ok((path, gathered))
    })?;
    Ok(Path {
        features,
        weights: weights.into_pyarray(py).unbind(),
        biases: biases.into_pyarray(py).unbind(),
        labels: path.model(0).labels().map(<[String]>::to_vec),
        converged: path.converged(),
    })
}

fn gather(path: &RegularizationPath) -> (Vec<usize>, Array3<f64>, Array2<f64>) {
    let points = path.points().len();
    let models = || (0..points).map(|point| path.model(point));
    let [features, outputs] = path.model(0).weights().widths()[..] else {
        unreachable!("it has one layer")
    };
    let mut is_used = vec![false; features];
    for model in models() {
        for row in model.weights().layers().flat_map(|(weight, _)| weight.into_outer_iter()) {
            is_used.iter_mut().zip(row).for_each(|(is_used, &weight)| *is_used |= weight != 0.0);
        }
    }
    is_used[0] |= !is_used.contains(&true);
    let used = Vec::from_iter((0..features).filter(|&feature| is_used[feature]));
    let (mut weights, mut biases) =
        (Array3::zeros((points, outputs, used.len())), Array2::zeros((points, outputs)));
    for (point, model) in models().enumerate() {
        let (weight, _) = model.weights().layers().next().expect("it has one layer");
        let mut to = weights.index_axis_mut(Axis(0), point);
        to.indexed_iter_mut()
            .for_each(|((output, at), to)| *to = weight[(output, used[at])].into());
        biases.row_mut(point).assign(&model.weights().biases_f64()[0]);
    }
    (used, weights, biases)
}
