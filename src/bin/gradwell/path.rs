//! `gradwell path`.

use std::path::PathBuf;

use anyhow::Result;
use gradwell::{
    Column, DeviceInfo, Model, PathPenalty, PathPoint, PathSettings, RegularizationPath,
};

use crate::describe::{self, Field, format_number};
use crate::{Global, output, problem, progress, solver, test_set};

/// The most points that the table shows, besides the chosen ones.
const MAX_SHOWN_POINTS: usize = 20;
const SHOWN_COEFFICIENTS: usize = 10;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_arg("test", |test| test.requires("cv")))]
#[command(mut_arg("l1", |l1| l1.help("With --over l2: the L1 penalty at every point")))]
#[command(mut_arg("l2", |l2| l2.help("The L2 penalty at every point, which gives the elastic net [default: 0]")))]
pub struct Arguments {
    /// The number of penalties, evenly spaced in their logarithm
    #[arg(long, value_name = "N", default_value_t = 100)]
    points: usize,
    /// Cross-validate in this many folds, which are stratified by class
    #[arg(long, value_name = "K")]
    cv: Option<usize>,
    /// The penalty that changes: l1, from the least that makes every weight zero, or l2
    #[arg(long, value_name = "NAME", default_value = "l1")]
    over: PathPenalty,
    /// The last penalty over the first [default: 0.001, or 0.01 with more features than rows; 1e-7 over l2]
    #[arg(long, value_name = "X")]
    min_ratio: Option<f64>,
    /// Choose the strongest penalty whose loss is within one standard error of the least
    #[arg(long, requires = "cv", visible_alias = "one-se")]
    one_standard_error: bool,
    /// Save the model that cross-validation chooses, as safetensors
    #[arg(long, value_name = "MODEL", requires = "cv")]
    out: Option<PathBuf>,
    /// Plot the coefficients, and the validation curve
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    test_set: test_set::Flags,
    #[command(flatten)]
    problem: problem::Flags,
    #[command(flatten)]
    method: solver::Named,
}

#[derive(serde::Serialize)]
struct Summary<'a> {
    device: &'a DeviceInfo,
    rows: usize,
    features: usize,
    solver: &'a str,
    converged: bool,
    epochs: usize,
    steps: u64,
    seconds: f64,
    peak_device_bytes: u64,
    path: &'a [PathPoint],
    best_l1: Option<f64>,
    best_l2: Option<f64>,
    one_standard_error_l1: Option<f64>,
    one_standard_error_l2: Option<f64>,
    #[serde(flatten)]
    scores: test_set::Scores,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Column>,
}

impl Arguments {
    /// Fails before any work if an output cannot be written, or would overwrite another file of this command.
    fn check_outputs(&self) -> Result<()> {
        let mut in_use = Vec::from_iter(
            self.problem.input_paths().into_iter().flatten().chain(self.test_set.paths()),
        );
        self.out.iter().try_for_each(|path| output::check_writable(path, &in_use))?;
        in_use.extend(self.out.clone());
        self.plot.iter().try_for_each(|path| output::check_plot_path(path, &in_use))
    }
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let flags = &arguments.problem;
    arguments.check_outputs()?;
    let (data, problem) = flags.read(global.configure_reader(flags.reader(None)), None)?;
    let test = arguments.test_set.read(global, flags.reader(None), &data)?;
    let mut settings = PathSettings::new(arguments.points)
        .over(arguments.over)
        .solver(arguments.method.build(&data)?);
    settings = arguments.cv.into_iter().fold(settings, PathSettings::folds);
    settings = arguments.min_ratio.into_iter().fold(settings, PathSettings::min_ratio);
    problem.check_path(&settings)?;
    let device = global.open_device()?;
    let path = problem.path_with(&device, &settings, progress::fits())?;

    let (best, simplest) = (path.best(), path.within_one_standard_error());
    let chosen = if arguments.one_standard_error { simplest } else { best };
    let model = path.model(chosen.unwrap_or(path.points().len() - 1));
    arguments.out.iter().try_for_each(|file| model.save(file))?;
    arguments.plot.iter().try_for_each(|file| path.plot(file))?;
    warn_of_shortfalls(&path);

    let (points, report) = (path.points(), path.report());
    let summary = Summary {
        device: device.info(),
        rows: data.rows(),
        features: data.features(),
        solver: path.solver(),
        converged: path.converged(),
        epochs: report.epochs(),
        steps: report.steps(),
        seconds: report.seconds(),
        peak_device_bytes: report.peak_device_bytes(),
        path: points,
        best_l1: best.map(|at| points[at].l1),
        best_l2: best.map(|at| points[at].l2),
        one_standard_error_l1: simplest.map(|at| points[at].l1),
        one_standard_error_l2: simplest.map(|at| points[at].l2),
        scores: test_set::Scores::new(&device, &model, test.as_ref())?,
        columns: data.columns(),
    };
    if global.json {
        return output::print_json(&summary);
    }
    output::print_fields(&summary.fields(&path, &model, arguments.cv, chosen))?;
    output::print("")?;
    print_points(&path)?;
    chosen.map_or(Ok(()), |_| describe::print_coefficients(&model, SHOWN_COEFFICIENTS))
}

impl Summary<'_> {
    fn fields(
        &self,
        path: &RegularizationPath,
        model: &Model,
        folds: Option<usize>,
        chosen: Option<usize>,
    ) -> Vec<Field> {
        let Self { rows, features, solver, .. } = self;
        let folds = folds.map_or(String::new(), |folds| format!(" and {folds} folds"));
        let (duration, status) = (
            output::format_duration(self.seconds),
            if self.converged { "converged" } else { "not converged" },
        );
        let points = if self.path.len() == 1 {
            "1 point".into()
        } else {
            format!("{} points", self.path.len())
        };
        let mut lines = vec![("device", self.device.to_string())];
        lines.extend(describe::column_fields(&self.columns));
        lines.push((
            "problem",
            format!("{} on {rows} rows of {features} features, by {solver}", model.loss()),
        ));
        lines.push(("path", format!("{points}{folds}, in {duration}: {status}")));
        lines.extend(chosen.map(|at| {
            let point = &self.path[at];
            (
                "chosen",
                format!(
                    "{} = {:.4e}, with {} weights",
                    path.over(),
                    penalty(path, point),
                    point.nonzeros
                ),
            )
        }));
        lines.extend_from_slice(&self.scores.lines);
        lines
    }
}

fn penalty(path: &RegularizationPath, point: &PathPoint) -> f64 {
    if path.over() == PathPenalty::L1 { point.l1 } else { point.l2 }
}

/// Prints evenly spaced points, and those that cross-validation picks out.
fn print_points(path: &RegularizationPath) -> Result<()> {
    let (points, best, simplest) = (path.points(), path.best(), path.within_one_standard_error());
    let stride = points.len().div_ceil(MAX_SHOWN_POINTS);
    let is_shown = |&at: &usize| {
        at % stride == 0 || [Some(points.len() - 1), best, simplest].contains(&Some(at))
    };
    let row = |at: usize| {
        let point = &points[at];
        let gap = point.gap.map_or("-".into(), |gap| format!("{gap:.1e}"));
        let mut cells = vec![
            format!("{:.4e}", penalty(path, point)),
            point.nonzeros.to_string(),
            format_number(point.objective),
            gap,
        ];
        cells.extend(point.cv_loss.into_iter().chain(point.cv_standard_error).map(format_number));
        let remark = if best == Some(at) {
            "best"
        } else if simplest == Some(at) {
            "within one standard error"
        } else {
            ""
        };
        cells.extend(best.map(|_| remark.into()));
        cells
    };
    let over = path.over().to_string();
    let header = [&over, "nonzeros", "objective", "gap", "cv loss", "standard error", ""];
    output::print_table(
        &header[..if best.is_some() { 7 } else { 4 }],
        (0..points.len()).filter(is_shown).map(row),
    )
}

fn warn_of_shortfalls(path: &RegularizationPath) {
    let (points, over) = (path.points(), path.over());
    if let Some(first) = points.iter().find(|point| !point.converged) {
        let count = points.iter().filter(|point| !point.converged).count();
        let first = penalty(path, first);
        log::warn!(
            "not converged at {count} of {} points, from {over} = {first:.4e}. The best fit of each is kept",
            points.len()
        );
    }
    if points.iter().any(|point| point.converged && point.gap.is_none()) {
        log::warn!(
            "some points have no duality gap, and so are not certified. An unpenalised weight may be growing without \
             end, as that of a category does if its counts are all zero"
        );
    }
    if points.iter().any(|point| point.cv_loss.is_some_and(|loss| loss > f32::MAX.into())) {
        log::warn!("a held-out loss overflows at some points: check the features for outliers");
    }
    if points.len() > 1 && path.best() == Some(points.len() - 1) {
        log::warn!(
            "the least loss is at the last point, so a weaker {over} may be better: lower --min-ratio, or \
             pass --standardize if the columns differ in scale"
        );
    }
}
