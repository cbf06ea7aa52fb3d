//! A regularisation path: one problem at a falling sequence of penalties, with cross-validation.

mod fits;
mod folds;
mod result;
mod settings;

use std::ops::ControlFlow;

use fits::{PathFitter, Penalties, PointFit};
use folds::FoldLosses;
use result::SparseLayer;
pub use result::{PathPoint, RegularizationPath};
pub use settings::{PathPenalty, PathSettings};

use super::{linear_model, separation};
use crate::driver::{History, RunStart};
use crate::linear::ProblemData;
use crate::objective::WorkDone;
use crate::storage::RunIdentity;
use crate::{Device, Error, Model, Problem, Report, Result};

impl Problem {
    /// Solves at a falling sequence of penalties, each from the solution before and each to a certificate. With
    /// [folds](PathSettings::folds), it also cross-validates them. The penalty that changes must not be set.
    ///
    /// ```
    /// use gradwell::ndarray::{Array1, Array2};
    /// use gradwell::{Dataset, Device, Loss, PathSettings, Problem};
    ///
    /// let x = Array2::from_shape_fn((60, 30), |(i, j)| ((i * i * (j + 1) + 7 * j * j) as f32).sin());
    /// let y = Array1::from_shape_fn(60, |i| 3.0 * x[(i, 4)] + (i as f32).cos());
    /// let problem = Problem::new(&Dataset::values(x, y)?, Loss::Square);
    /// let path = problem.path(&Device::auto()?, &PathSettings::new(20).folds(5))?;
    /// assert!(path.converged() && path.points()[0].nonzeros == 0);
    /// let model = path.model(path.best().unwrap());
    /// assert_eq!(model.coefficients(1)[0].name, "feature 5");
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    pub fn path(&self, device: &Device, settings: &PathSettings) -> Result<RegularizationPath> {
        self.path_with(device, settings, |_, _| ControlFlow::Continue(()))
    }

    /// [`path`](Self::path), with an observer that is told after each fit how many are done, and how many there are in all.
    /// If it ends the run, the result has the points that were fitted to all rows, and is not cross-validated.
    pub fn path_with(
        &self,
        device: &Device,
        settings: &PathSettings,
        mut observer: impl FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<RegularizationPath> {
        let started = Report::start(device, self.data.ranks());
        let (prepared, folds) = self.prepare_path(settings)?;
        prepared.compression.log_warnings(&self.data);
        let mut run = PathRun {
            device,
            settings,
            started: &started,
            observer: &mut observer,
            fits_done: 0,
            work_done: WorkDone::default(),
            is_stopped: false,
            is_separable: false,
        };
        let both = |&(l2, l1): &(f64, f64)| Penalties::Both { l2, l1 };
        let given = settings.penalties.as_ref().map(|given| Vec::from_iter(given.iter().map(both)));
        let (values, mut whole) = run.fit(self, prepared, given.as_deref())?;
        let mut losses = Vec::new();
        for (number, held_out) in (1..).zip(&folds) {
            if run.is_stopped {
                break;
            }
            let mut rows = self.data.row_indices.to_vec();
            rows.retain(|row| held_out.binary_search(row).is_err());
            let problem =
                Self { data: self.data.select_rows(&rows)?.imputed_afresh()?, ..self.clone() };
            let name_fold = |error| match error {
                Error::Data(reason) => {
                    Error::Data(format!("with fold {number} held out, {reason}"))
                }
                other => other,
            };
            let prepared = problem.prepare_data(&Default::default()).map_err(name_fold)?;
            let (_, fold) =
                run.fit(&problem, prepared.clone(), Some(&values)).map_err(name_fold)?;
            whole
                .points
                .iter_mut()
                .zip(&fold.points)
                .for_each(|(all, fold)| all.converged &= fold.converged);
            losses.push(FoldLosses::new(
                device,
                &problem.data,
                &prepared,
                held_out,
                &fold.template,
                &fold.layers,
            )?);
        }
        if !losses.is_empty() && !run.is_stopped {
            for (index, point) in whole.points.iter_mut().enumerate() {
                (point.cv_loss, point.cv_standard_error) =
                    Some(FoldLosses::pooled(&losses, index)).unzip();
            }
        }

        let history = History::of_solver(run.work_done);
        let Fits { points, layers, facts, template, solver } = whole;
        let fits = layers.into_iter().zip(facts).collect();
        Ok(RegularizationPath {
            points,
            fits,
            template,
            over: settings.over,
            solver,
            report: started.finish(history),
        })
    }

    /// Fails as [`path`](Self::path) would for its settings, before any work.
    pub fn check_path(&self, settings: &PathSettings) -> Result<()> {
        self.prepare_path(settings).map(drop)
    }

    /// The prepared data, and each fold's rows.
    fn prepare_path(&self, settings: &PathSettings) -> Result<(ProblemData, Vec<Vec<u32>>)> {
        settings.check()?;
        let refuse = |name, reason: &str| Err(Error::setting(name, reason));
        match settings.over {
            _ if !self.data.ranks().is_single_rank() => {
                return refuse("ranks", "a path needs all rows in one process");
            }
            _ if settings.penalties.is_some() => {}
            PathPenalty::L1 if self.penalty.l1 != 0.0 => {
                return refuse("l1", "a path over l1 chooses its own values");
            }
            PathPenalty::L2 if self.l2.is_some() => {
                return refuse("l2", "a path over l2 chooses its own values");
            }
            PathPenalty::L1 if self.penalty.low > 0.0 || self.penalty.high < 0.0 => {
                return refuse(
                    "bounds",
                    "a path over l1 starts with weights of zero, which they must allow",
                );
            }
            PathPenalty::L1 | PathPenalty::L2 => {}
        }
        let prepared = self.prepare_data(&Default::default())?;
        self.at_penalty(settings.over, 1.0).resolve(&prepared, &settings.solver)?;
        let seed = settings.solver.seed.unwrap_or(0);
        let folds = settings.folds.map(|folds| folds::deal(&prepared, folds, seed)).transpose()?;
        Ok((prepared, folds.unwrap_or_default()))
    }
}

/// What the fits to all rows and to each fold share. Only one set of rows is on the device at a time.
struct PathRun<'a> {
    device: &'a Device,
    settings: &'a PathSettings,
    started: &'a RunStart<'a>,
    observer: &'a mut dyn FnMut(usize, usize) -> ControlFlow<()>,
    fits_done: usize,
    work_done: WorkDone,
    is_stopped: bool,
    /// Whether any set of rows has been found separable.
    is_separable: bool,
}

/// The fits to one set of rows.
struct Fits {
    points: Vec<PathPoint>,
    layers: Vec<SparseLayer>,
    facts: Vec<RunIdentity>,
    /// What their models share, with weights of zero.
    template: Model,
    solver: &'static str,
}

impl PathRun<'_> {
    /// Fits a problem at the given `values` of the penalty, or else at those that it chooses. Returns them, and the fits.
    fn fit(
        &mut self,
        problem: &Problem,
        prepared: ProblemData,
        values: Option<&[Penalties]>,
    ) -> Result<(Vec<Penalties>, Fits)> {
        let PathSettings { over, ref solver, points, folds, .. } = *self.settings;
        let fitter = PathFitter::new(problem, prepared, self.device, over, solver, self.started)?;
        let PathFitter { design, prepared, .. } = &fitter;
        let (values, null) = match values {
            Some(values) => (values.to_vec(), None),
            None => {
                let (first, null) = fitter.first_penalty()?;
                let grid = self.settings.grid(first, design.rows(), design.features);
                (grid.into_iter().map(|value| Penalties::One(over, value)).collect(), null)
            }
        };
        let mut fits = None;
        fitter.follow(&values, null, &mut |fit| {
            let &PointFit { choice, ref certificate, converged, is_separable, work_done } = fit;
            if is_separable && !std::mem::replace(&mut self.is_separable, true) {
                separation::warn(false, &choice.penalty);
            }
            let (l1, l2) = (choice.penalty.l1, choice.penalty.l2);
            let solved = problem.clone().l1(l1).l2(l2);
            let training = solved.training_record(
                prepared,
                choice,
                certificate,
                converged,
                Some(work_done.epochs),
            );
            let mut weights = problem.model_weights(design, prepared, &certificate.point)?;
            let (layer, facts) = (SparseLayer::new(&weights.layers[0]), training.facts.clone());
            let fits = fits.get_or_insert_with(|| {
                weights.layers[0].weight.fill(0.0);
                let (points, layers, facts, solver) = Default::default();
                Fits {
                    points,
                    layers,
                    facts,
                    template: linear_model(prepared, weights, training),
                    solver,
                }
            });
            fits.points.push(PathPoint {
                l1,
                l2,
                objective: certificate.objective,
                gap: certificate.is_gap.then_some(certificate.optimality),
                converged,
                nonzeros: layer.nonzeros() - usize::from(problem.offset.is_some()),
                cv_loss: None,
                cv_standard_error: None,
            });
            fits.layers.push(layer);
            fits.facts.push(facts);
            fits.solver = choice.solver.name();

            self.fits_done += 1;
            self.work_done.epochs += work_done.epochs;
            self.work_done.steps += work_done.steps;
            let flow = (self.observer)(self.fits_done, points * (1 + folds.unwrap_or(0)));
            self.is_stopped = flow.is_break();
            Ok(flow)
        })?;
        Ok((values, fits.expect("a path has a point")))
    }
}
