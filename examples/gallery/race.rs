//! Solvers side by side on one problem.

use std::ops::ControlFlow;

use gradwell::plot::Chart;
use gradwell::{Result, Round, Solver, Uploaded};

/// `f32` margins blur the objective not far below this share of it.
pub const FLOOR: f64 = 1e-7;

/// The passes at each check, and the share by which the lowest objective so far was above the minimum.
pub type Course = Vec<(f64, f64)>;

pub struct Race {
    problem: Uploaded,
    minimum: f64,
    passes: usize,
}

impl Race {
    pub fn new(problem: Uploaded, passes: usize) -> Result<Self> {
        let minimum = problem.solve(Solver::auto().tolerance(0.1 * FLOOR))?.objective();
        Ok(Self { problem, minimum, passes })
    }

    /// Runs the textbook form of a method, with no scaling of columns, until it meets the floor.
    pub fn run(&self, solver: Solver) -> Result<Course> {
        let excess = |round: &Round| (round.objective() / self.minimum - 1.0).max(FLOOR);
        let observer = |round: &Round| match excess(round) > FLOOR {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        let solver = solver.precondition(false).tolerance(0.0).epochs(self.passes);
        let solution = self.problem.solve_with(solver, observer)?;
        let lowest = |lowest: &mut f64, round: &Round| {
            *lowest = lowest.min(excess(round));
            Some((round.epochs() as f64, *lowest))
        };
        Ok(solution.rounds().iter().scan(f64::MAX, lowest).collect())
    }
}

pub fn blank(title: &str) -> Chart {
    Chart::new(title, "passes over the data", "lowest objective / minimum − 1")
}

/// Linear convergence is a straight line on the first chart, and a power of the passes on the second.
pub fn charts(title: &str, courses: &[(&str, Course)]) -> [Chart; 2] {
    let with = |chart: Chart, skip: usize| {
        courses
            .iter()
            .fold(chart, |chart, (name, course)| chart.curve(name, course[skip..].to_vec()))
    };
    [with(blank(title), 0), with(blank("The same, with both axes logarithmic").log_log(), 1)]
}

pub fn print(courses: &[(&str, Course)]) {
    for (name, course) in courses {
        let (passes, excess) = course[course.len() - 1];
        println!("  {name:<18}{excess:.1e} after {passes} passes");
    }
}
