//! The progress bar. It is drawn only on a terminal.

use std::ops::ControlFlow;

use gradwell::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// An observer that shows the bar until it is dropped.
pub fn bar(epochs: usize) -> impl FnMut(&Progress<'_>) -> ControlFlow<()> {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg} {eta:>3} left");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear);
    move |progress| {
        let epoch = progress.steps().div_ceil(progress.planned_steps() / epochs as u64);
        let show =
            |name: &str, losses: &[f64]| losses.last().map(|loss| format!("{name} {loss:.4}  "));
        let losses =
            [show("loss", progress.losses()), show("validation", progress.validation_losses())];
        bar.set_length(progress.planned_steps());
        bar.set_position(progress.steps());
        bar.set_prefix(format!("epoch {epoch}/{epochs}"));
        bar.set_message(losses.into_iter().flatten().collect::<String>());
        ControlFlow::Continue(())
    }
}
