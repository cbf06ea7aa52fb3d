//! Progress bars and spinners, which are drawn only on a terminal.

use std::ops::ControlFlow;

use gradwell::{Progress, Round};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::interrupt::Interrupt;
use crate::output;

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = if output::is_quiet() { ProgressBar::hidden() } else { bar };
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// An observer that shows a progress bar until it is dropped.
pub fn bar(epochs: usize, interrupt: &Interrupt) -> impl FnMut(&Progress<'_>) -> ControlFlow<()> {
    let bar = styled(ProgressBar::no_length(), "{prefix} {wide_bar} {msg} {eta:>3} left");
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
        interrupt.control_flow()
    }
}

/// An observer that shows how many of a path's fits are done, until it is dropped.
pub fn fits() -> impl FnMut(usize, usize) -> ControlFlow<()> {
    let bar = styled(ProgressBar::no_length(), "fit {pos}/{len} {wide_bar} {elapsed}");
    move |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        ControlFlow::Continue(())
    }
}

/// An observer that shows a solver's objective and duality gap until it is dropped. It is a spinner
/// because the number of rounds is not known in advance.
pub fn spinner<'a>(
    name: &str,
    interrupt: &'a Interrupt,
) -> impl FnMut(&Round) -> ControlFlow<()> + use<'a> {
    let bar = styled(ProgressBar::new_spinner(), "{spinner} {prefix} {elapsed} {wide_msg}")
        .with_prefix(name.to_owned());
    move |round| {
        let gap = round.gap().map(|gap| format!("  gap {gap:.1e}")).unwrap_or_default();
        bar.set_message(format!(
            "epoch {}  objective {:.7}{gap}",
            round.epochs(),
            round.objective()
        ));
        bar.tick();
        interrupt.control_flow()
    }
}
