//! `gradwell train linear`.

use std::path::PathBuf;

use anyhow::Result;
use gradwell::plot::Chart;
use gradwell::{Coefficient, Model, Residuals, Solution, Solver};

use super::{FileFlags, Summary};
use crate::{Global, describe, output, problem, progress, solver};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    #[command(flatten)]
    files: FileFlags,
    /// Start from a saved linear model, with its loss unless --loss is given
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
    #[command(flatten)]
    problem: problem::Flags,
    #[command(flatten)]
    method: solver::Named,
}

#[derive(serde::Serialize)]
struct LinearSummary<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    solver: &'a str,
    converged: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    separable: bool,
    gap: Option<f64>,
    #[serde(flatten)]
    residuals: Option<Residuals>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    coefficients: Vec<Coefficient>,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let Arguments { files, init, problem: flags, .. } = arguments;
    files.check_outputs(global, &flags.input_paths().each_ref(), init)?;
    let start = init.as_ref().map(Model::load).transpose()?;
    let (data, problem) =
        flags.read(files.training_reader(global, flags.reader(start.as_ref())), start.as_ref())?;
    let test = files.test_set.read(global, flags.reader(start.as_ref()), &data)?;
    let mut solver = arguments.method.build(&data)?;
    solver = files.checkpoint.iter().fold(solver, Solver::checkpoint);
    solver = files.resume.iter().fold(solver, Solver::resume);
    problem.check(&solver)?;
    let device = global.open_device()?;
    let solution = files.run_interruptible(global, |interrupt| {
        problem.solve_with(&device, solver, progress::spinner(&arguments.method.solver, interrupt))
    })?;
    if !global.is_root_rank() {
        return Ok(());
    }
    files.save(solution.model(), &chart(&solution))?;
    warn_unless_converged(&solution);

    let summary = Summary::new(
        global,
        &device,
        &data,
        test.as_ref(),
        solution.model(),
        solution.objective(),
        solution.report(),
    )?;
    if global.json {
        return output::print_json(&LinearSummary {
            summary,
            solver: solution.solver(),
            converged: solution.converged(),
            separable: solution.separable(),
            gap: solution.gap(),
            residuals: solution.report().residuals(),
            coefficients: if flags.standardize {
                solution.model().coefficients(usize::MAX)
            } else {
                Vec::new()
            },
        });
    }
    let description = format!(
        "{} on {} rows of {} features, by {}",
        solution.model().loss(),
        data.rows(),
        data.features(),
        solution.solver()
    );
    summary.print("problem", description, &result_fields(&solution))?;
    if flags.standardize { describe::print_coefficients(solution.model(), 10) } else { Ok(()) }
}

fn result_fields(solution: &Solution) -> Vec<(&'static str, String)> {
    let status = if solution.converged() { "converged" } else { "not converged" };
    let gap = match solution.gap() {
        Some(gap) => format!("{gap:.1e}, relative: {status}"),
        None => format!("none, so uncertified: {status}"),
    };
    let mut fields =
        vec![("objective", format!("{:.9}", solution.objective())), ("duality gap", gap)];
    if let Some(residuals) = solution.report().residuals() {
        let (primal, dual, rho) = (residuals.primal(), residuals.dual(), residuals.rho());
        fields
            .push(("residuals", format!("primal {primal:.1e}, dual {dual:.1e}, at rho {rho:.1e}")));
    }
    fields
}

fn warn_unless_converged(solution: &Solution) {
    if solution.converged() || solution.separable() {
        return;
    }
    let (epochs, tolerance) = (solution.report().epochs(), solution.tolerance());
    let state = match solution.gap() {
        Some(gap) => format!("the gap is {gap:.1e} and the tolerance {tolerance:.0e}"),
        None => "the gradient is above the tolerance".into(),
    };
    let advice = if solution.capped() {
        "and the cap allows no more: raise --epochs, or try another --solver"
    } else {
        "and f32 arithmetic gains no more"
    };
    log::warn!("not converged: {state} after {epochs} epochs, {advice}. The best point is kept");
}

fn chart(solution: &Solution) -> Chart {
    let title = format!("{}, {}", solution.model().loss(), solution.solver());
    let has_gaps = solution.rounds().iter().all(|round| round.gap().is_some());
    let name = if has_gaps { "relative duality gap" } else { "objective" };
    let points = solution.rounds().iter().map(|round| {
        (round.epochs() as f64, round.gap().filter(|_| has_gaps).unwrap_or(round.objective()))
    });
    Chart::new(&title, "epoch", name).curve(solution.solver(), points)
}
