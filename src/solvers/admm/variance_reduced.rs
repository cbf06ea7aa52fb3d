//! SVRG-ADMM (Zheng and Kwok 2016) and SAG-ADMM (Zhong and Kwok 2014), which are SVRG and Finito on a problem that has a
//! coupling.

use super::{ANY_ADMM, Balanced, NARROW_RANGE, calibrate, coupling_mut};
use crate::solvers::spec::{BatchPolicy, Manual, OnGeneral, OnLinear, SolverSpec};
use crate::solvers::variance_reduced::{Finito, Svrg};

pub(crate) static SVRG_ADMM: SolverSpec = SolverSpec {
    name: "svrg-admm",
    manual: Manual { source: "Zheng and Kwok 2016", memory: "n", rate: "1/t; linear (b)" },
    streams: true,
    linear: OnLinear::Stochastic(BatchPolicy::DEFAULT, |job, problem, _, x| {
        calibrate(job, problem);
        let svrg = Svrg::new(problem, x, job.step_size(&problem.constants), job.solver)?;
        Ok(Balanced::boxed(svrg, NARROW_RANGE))
    }),
    general: OnGeneral::Gradients(|solver, problem, stream, x| {
        let curvature = problem.estimate_curvature(stream, &x)?;
        coupling_mut(problem).init_rho_from_curvature(curvature, solver.rho);
        let step_size = solver.step_size.unwrap_or(Svrg::GENERAL_STEP_SIZE.min(curvature.recip()));
        Ok(Balanced::boxed(Svrg::new(problem, x, step_size, solver)?, NARROW_RANGE))
    }),
    ..ANY_ADMM
};

pub(crate) static SAG_ADMM: SolverSpec = SolverSpec {
    name: "sag-admm",
    manual: Manual { source: "Zhong and Kwok 2014", memory: "n + Kd, up to 1 GiB", rate: "1/t" },
    check_size: |solver, prepared, _| Finito::check_size(solver, prepared, "svrg-admm"),
    linear: OnLinear::Stochastic(Finito::BATCHES, |job, problem, _, x| {
        calibrate(job, problem);
        Ok(Balanced::boxed(Finito::new(job, problem, x)?, NARROW_RANGE))
    }),
    ..ANY_ADMM
};
