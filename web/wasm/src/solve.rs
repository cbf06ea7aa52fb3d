//! Fitting a linear model, with its certificate.

use std::ops::ControlFlow;

use gradwell::{Dataset, Device, Edge, Loss, Model, Problem, Round, Solver, Structure};
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::JsValue;

use crate::data::Split;
use crate::failure::Result;
use crate::host::{Job, Throttle};
use crate::output::{self, to_js};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    loss: Option<String>,
    quantile: Option<f64>,
    huber_delta: Option<f64>,
    l1: Option<f64>,
    l2: Option<f64>,
    penalty_factors: Option<Vec<f64>>,
    intercept: Option<bool>,
    standardize: Option<bool>,
    lower: Option<f64>,
    upper: Option<f64>,
    graph: Option<Graph>,
    groups: Option<Groups>,
    total_variation: Option<f64>,
    solver: Option<String>,
    tol: Option<f64>,
    epochs: Option<usize>,
    batch: Option<usize>,
    lr: Option<f64>,
    holdout: Option<f64>,
    #[serde(default)]
    seed: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Graph {
    edges: Vec<GivenEdge>,
    strength: f64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "an edge is two features' indices, and then perhaps a weight")]
enum GivenEdge {
    Plain(usize, usize),
    Weighted(usize, usize, f64),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Groups {
    members: Vec<Vec<usize>>,
    strength: f64,
}

pub fn run(device: &Device, job: &Job) -> Result<JsValue> {
    let options: Options = job.read_options()?;
    let start = job.read_start()?;
    let loss =
        options.loss.as_deref().map(str::parse).transpose()?.or(start.as_ref().map(Model::loss));
    let split = Split::read(job, loss, start.as_ref(), options.holdout, options.seed)?;
    let problem = start.iter().fold(options.problem(&split.training, loss), Problem::start_from);

    let mut throttle = Throttle::default();
    let solution = problem.solve_with(device, options.solver()?, |round| {
        _ = throttle.report(|| Ok(to_js(&describe(round))));
        ControlFlow::Continue(())
    })?;
    if !solution.converged() {
        log::warn!(
            "{} did not converge in {} epochs",
            solution.solver(),
            solution.report().epochs()
        );
    }
    let extra = json!({
        "objective": solution.objective(),
        "gap": solution.gap(),
        "converged": solution.converged(),
        "solver": solution.solver(),
        "rounds": Vec::from_iter(solution.rounds().iter().map(describe)),
    });
    output::fit(device, solution.model(), solution.report(), &split, extra)
}

fn describe(round: &Round) -> serde_json::Value {
    json!({"epochs": round.epochs(), "seconds": round.seconds(), "objective": round.objective(), "gap": round.gap()})
}

impl Options {
    fn problem(&self, data: &Dataset, loss: Option<Loss>) -> Problem {
        let mut problem =
            loss.map_or_else(|| Problem::classifier(data), |loss| Problem::new(data, loss));
        problem = self.quantile.into_iter().fold(problem, Problem::quantile);
        problem = self.huber_delta.into_iter().fold(problem, Problem::huber_delta);
        problem = self.l1.into_iter().fold(problem, Problem::l1);
        problem = self.l2.into_iter().fold(problem, Problem::l2);
        problem = self.penalty_factors.clone().into_iter().fold(problem, Problem::penalty_factors);
        problem = self.intercept.into_iter().fold(problem, Problem::intercept);
        problem = self.standardize.into_iter().fold(problem, Problem::standardize);
        problem
            .bounds(self.lower.unwrap_or(f64::NEG_INFINITY), self.upper.unwrap_or(f64::INFINITY))
            .structure(self.structure())
    }

    fn structure(&self) -> Structure {
        let edge = |&given: &GivenEdge| match given {
            GivenEdge::Plain(from, to) => Edge::from((from, to)),
            GivenEdge::Weighted(from, to, weight) => Edge::from((from, to, weight)),
        };
        let parts = [
            self.graph
                .as_ref()
                .map(|graph| Structure::graph(graph.edges.iter().map(edge), graph.strength)),
            self.groups
                .as_ref()
                .map(|groups| Structure::groups(groups.members.clone(), groups.strength)),
            self.total_variation.map(Structure::total_variation),
        ];
        parts.into_iter().flatten().fold(Structure::default(), Structure::and)
    }

    fn solver(&self) -> Result<Solver> {
        let mut solver = Solver::named(self.solver.as_deref().unwrap_or("auto"))?.seed(self.seed);
        solver = self.tol.into_iter().fold(solver, Solver::tolerance);
        solver = self.epochs.into_iter().fold(solver, Solver::epochs);
        solver = self.batch.into_iter().fold(solver, Solver::batch);
        Ok(self.lr.into_iter().fold(solver, Solver::lr))
    }
}
