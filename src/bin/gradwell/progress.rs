//! Progress. It is drawn only on a terminal.

use std::ops::ControlFlow;

use gradwell::{Progress, Round};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::interrupt::Interrupt;

/// An observer that shows the bar until it is dropped.
pub fn bar(epochs: usize, interrupt: &Interrupt) -> impl FnMut(&Progress<'_>) -> ControlFlow<()> {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg} {eta:>3} left");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear);
    move |progress| {
        let epoch = (progress.epochs() + 1).min(epochs);
        let show =
            |name: &str, losses: &[f64]| losses.last().map(|loss| format!("{name} {loss:.4}  "));
        let losses =
            [show("loss", progress.losses()), show("validation", progress.validation_losses())];
        bar.set_length(progress.planned_steps());
        bar.set_position(progress.steps());
        bar.set_prefix(format!("epoch {epoch}/{epochs}"));
        bar.set_message(losses.into_iter().flatten().collect::<String>());
        interrupt.verdict()
    }
}

/// An observer that shows a solver's gap until it is dropped. No end can be foreseen.
pub fn spinner<'a>(
    name: &str,
    interrupt: &'a Interrupt,
) -> impl FnMut(&Round) -> ControlFlow<()> + use<'a> {
    let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}");
    let bar = ProgressBar::new_spinner()
        .with_style(style.expect("a valid template"))
        .with_prefix(name.to_owned())
        .with_finish(ProgressFinish::AndClear);
    move |round| {
        let gap = round.gap().map(|gap| format!("  gap {gap:.1e}")).unwrap_or_default();
        bar.set_message(format!(
            "epoch {}  objective {:.7}{gap}",
            round.epochs(),
            round.objective()
        ));
        bar.tick();
        interrupt.verdict()
    }
}
