//! Finding out whether unpenalised weights separate the classes.
//!
//! They do if some direction puts rows further on their right side and none further on their wrong one. The logistic
//! loss and the softmax then fall along it for ever, and their gradient vanishes though there is no minimum. It is
//! enough that one class is separate from the rest, or that all rows of one category share a label.

use std::ops::ControlFlow;

use crate::data::Targets;
use crate::driver::{RunStart, SolverOutcome};
use crate::linear::{DesignMatrix, ProblemData};
use crate::penalty::Penalty;
use crate::solvers::choice::Choice;
use crate::solvers::job::Job;
use crate::storage::CheckpointPaths;
use crate::{Dataset, Result};

/// A run cannot have converged with a smaller signed margin on every separated row.
const SATURATED_MARGIN: f64 = 3.0;
/// Two solves may differ in a margin by this fraction of it, plus `ABSOLUTE_ERROR`.
const RELATIVE_ERROR: f64 = 0.05;
const ABSOLUTE_ERROR: f64 = 0.5;
/// Solves to a looser tolerance differ too much to compare.
const MAX_TOLERANCE: f64 = 1e-4;

fn has_converged_or_stalled(outcome: &SolverOutcome) -> bool {
    outcome.converged || outcome.stalled
}

pub(super) fn is_separable(
    design: &DesignMatrix,
    prepared: &ProblemData,
    choice: &Choice,
    outcome: &SolverOutcome,
    started: &RunStart<'_>,
) -> Result<bool> {
    let is_penalized_everywhere = outcome.rounds[0].gap().is_some();
    if !design.loss.takes_classes() || is_penalized_everywhere || outcome.best.may_be_infeasible {
        return Ok(false);
    }
    let stream = &mut design.device.stream();
    let ranks = design.ranks();
    let point = &outcome.best.point;
    let margins = design.signed_margins(stream, point)?;
    let is_unpenalized = choice.penalty.is_smooth() && !choice.has_structure;
    if is_unpenalized && ranks.all_true(margins.iter().all(|&margin| margin > 0.0))? {
        return Ok(true);
    }
    if is_unpenalized
        && design.loss.gives_probabilities()
        && prepared.intercept
        && one_feature_separates(&prepared.without_zero_weight_rows()?)?
    {
        return Ok(true);
    }
    // A huge value's margin differs between two solves by more than any other.
    let is_comparable = design.outlier_features().next().is_none()
        && has_converged_or_stalled(outcome)
        && Job::new(design, choice, None).stopping_rule().tolerance <= MAX_TOLERANCE;
    if !(design.loss.gives_probabilities() && is_comparable)
        || ranks.all_true(margins.iter().all(|&margin| f64::from(margin) < SATURATED_MARGIN))?
    {
        return Ok(false);
    }
    differs_from_restart(design, choice, point, &margins, started)
}

pub(super) fn warn(has_minimum: bool, penalty: &Penalty) {
    let consequence = if has_minimum {
        "many models fit equally well"
    } else {
        "there is no minimum, and the weights grow without end"
    };
    let remedy =
        if penalty.has_factors() { "give each column a penalty factor" } else { "set --l2" };
    log::warn!(
        "the classes are separable, wholly or in part, so with no penalty {consequence}: {remedy} above 0"
    );
}

/// The range of one feature within one class.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, PartialOrd, bytemuck::Pod, bytemuck::Zeroable)]
struct ValueRange {
    min: f32,
    max: f32,
}

impl ValueRange {
    const EMPTY: Self = Self { min: f32::MAX, max: f32::MIN };

    fn include(&mut self, other: Self) {
        *self = Self { min: self.min.min(other.min), max: self.max.max(other.max) };
    }
}

/// Whether a threshold on one feature has every class on one side, but for ties. That is the usual form of separation,
/// and one that a restart can miss, since rounding alone may bring the weight back.
fn one_feature_separates(data: &Dataset) -> Result<bool> {
    let Targets::Classes { labels, class_ids } = &data.targets else { return Ok(false) };
    let classes = labels.len();
    let mut ranges = vec![ValueRange::EMPTY; data.features() * classes];
    let mut stored = vec![0_u32; ranges.len()];
    let mut class_rows = vec![0; classes];
    for row in data.row_indices.iter().map(|&row| row as usize) {
        let class = class_ids[row] as usize;
        data.matrix.entries(row).for_each(|(feature, value)| {
            ranges[feature * classes + class].include(ValueRange { min: value, max: value });
            stored[feature * classes + class] += 1;
        });
        class_rows[class] += 1;
    }
    for index in (0..ranges.len()).filter(|&index| stored[index] < class_rows[index % classes]) {
        ranges[index].include(ValueRange { min: 0.0, max: 0.0 });
    }
    for other in data.ranks().all_gather(&ranges)? {
        ranges.iter_mut().zip(other).for_each(|(range, other)| range.include(other));
    }
    Ok(ranges.chunks_exact_mut(classes).any(|ranges| {
        ranges.sort_by(|a, b| a.partial_cmp(b).expect("finite values"));
        let mut max_so_far = f32::MIN;
        let has_threshold = ranges.windows(2).any(|pair| {
            max_so_far = max_so_far.max(pair[0].max);
            max_so_far <= pair[1].min
        });
        has_threshold && ranges.iter().any(|range| range.max > ranges[0].min)
    }))
}

/// From twice the weights, a second solve returns to any minimum. Along a separating direction nothing pulls
/// it back, so the two differ one way or the other, and in saturated rows alone.
fn differs_from_restart(
    design: &DesignMatrix,
    choice: &Choice,
    point: &[f32],
    margins: &[f32],
    started: &RunStart<'_>,
) -> Result<bool> {
    let ranks = design.ranks();
    let start = design.to_weights(&Vec::from_iter(point.iter().map(|w| 2.0 * w)));
    let mut checkpoints = CheckpointPaths::default().open(&design.device, ranks, |_| Ok(()))?;
    let second =
        Job::new(design, choice, Some(&start))
            .run(&mut checkpoints, started, &mut |_| ControlFlow::Continue(()))?;
    let second_margins = design.signed_margins(&mut design.device.stream(), &second.best.point)?;
    let mut differs = false;
    for (from, to) in [(margins, &second_margins[..]), (&second_margins[..], margins)] {
        let (gain, loss) = largest_changes(from, to);
        let (gain, loss) = (ranks.max_scalar(gain)?, ranks.max_scalar(loss)?);
        differs |= gain > ABSOLUTE_ERROR && gain > 4.0 * loss;
    }
    Ok(has_converged_or_stalled(&second) && differs)
}

/// The most that a saturated margin gains, and that any loses, beyond the error of a solve.
fn largest_changes(from: &[f32], to: &[f32]) -> (f64, f64) {
    let (mut gain, mut loss) = (0.0_f64, 0.0_f64);
    for (&first, &second) in from.iter().zip(to) {
        let (change, first) = (f64::from(second - first), f64::from(first));
        let beyond_error = change.abs() - RELATIVE_ERROR * first.abs();
        match change > 0.0 {
            true if first >= SATURATED_MARGIN => gain = gain.max(beyond_error),
            true => {}
            false => loss = loss.max(beyond_error),
        }
    }
    (gain, loss)
}
