#[path = "../../../examples/lazy_training.rs"]
#[allow(dead_code)]
mod lazy;
#[path = "../../../examples/particle_flow.rs"]
#[allow(dead_code)]
mod particles;

use super::{assert_within, power};
use crate::close::median;

/// The median loss and alignment, and the least loss.
fn flows(neurons: usize, temperature: f64, seeds: u64) -> [f64; 3] {
    let flows =
        Vec::from_iter((0..seeds).map(|seed| particles::flow(neurons, temperature, seed).unwrap()));
    let losses = || flows.iter().map(|flow| flow.loss);
    [
        median(losses()),
        median(flows.iter().map(|flow| flow.alignment)),
        losses().fold(1.0, f64::min),
    ]
}

/// An `f64` prototype's quartiles at 100 neurons are 1e-6 and 9e-6, and its alignment is about 0.97.
#[test]
fn more_neurons_find_the_teacher() {
    let [five, ten, hundred] =
        [(5, 21), (10, 21), (100, 9)].map(|(neurons, seeds)| flows(neurons, 0.0, seeds));
    assert_within("5 neurons", five[0], 1e-3..0.3);
    assert_within("their best", five[2], 5e-4..0.3);
    assert_within("10 neurons", ten[0], 3e-5..3e-4);
    assert_within("100 neurons", hundred[0], 1e-6..9e-6);
    assert_within("their alignment", hundred[1], 0.93..1.0);
}

/// The levels are the medians of an `f64` prototype. Neurons in no order have an alignment of 0.32.
#[test]
fn noise_blurs_the_neurons() {
    for (temperature, alignment, loss) in [(1e-6, 0.9, 3e-4), (1e-4, 0.7, 4e-4), (1e-2, 0.36, 1e-3)]
    {
        let [found, aligned, _] = flows(100, temperature, 5);
        assert_within(format!("loss at {temperature}"), found, 0.5 * loss..2.0 * loss);
        assert_within(
            format!("alignment at {temperature}"),
            aligned,
            alignment - 0.1..alignment + 0.1,
        );
    }
}

#[test]
fn a_large_scale_makes_training_lazy() {
    const SCALES: [f64; 4] = [1.0, 10.0, 100.0, 1000.0];
    let seeds = [0, 1, 2].map(|seed| {
        (
            lazy::train(None, seed).unwrap(),
            SCALES.map(|alpha| lazy::train(Some(alpha), seed).unwrap()),
        )
    });
    let by_scale = |of: fn(&lazy::Run, &lazy::Run) -> f64| {
        [0, 1, 2, 3].map(|at| median(seeds.iter().map(|(linear, runs)| of(&runs[at], linear))))
    };
    let movements = by_scale(|run, _| run.movement);
    for (found, known) in movements.into_iter().zip([1.4, 0.17, 0.018, 0.0018]) {
        assert_within("movement", found, 0.8 * known..1.25 * known);
    }
    assert_within(
        "its power",
        power(&Vec::from_iter(SCALES.into_iter().zip(movements)), 10.0),
        -1.03..-0.97,
    );

    let (losses, alignments) = (by_scale(|run, _| run.loss()), by_scale(|run, _| run.alignment));
    assert!(losses.is_sorted() && losses[0] < 2e-6, "{losses:?}");
    assert_within("the lazy loss", losses[3], 1.5e-4..6e-4);
    assert!(alignments[0] > 0.95 && alignments[3] < 0.4, "{alignments:?}");
    assert_within(
        "against the linearised",
        by_scale(|run, linear| run.loss() / linear.loss())[3],
        0.9..1.1,
    );
    let distances = by_scale(lazy::Run::distance);
    assert!(
        distances.is_sorted_by(|a, b| a > b) && distances[3] < 0.3 * distances[0],
        "{distances:?}"
    );
}
