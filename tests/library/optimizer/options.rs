//! Groups, schedules, clipping, skipping, averaging and masks.

use gradwell::*;

use crate::close::{assert_close, assert_names};
use crate::rig::backends;

fn plain() -> Recipe {
    Sgd::new(1.0).into()
}

#[test]
fn an_empty_tensor_does_not_hide_its_neighbours() {
    for maker in backends() {
        let mut rig = maker.make(Adam::new(0.1));
        let mut params = [0, 3, 0, 5, 0].map(|len| rig.param(&vec![1.0; len]));
        params.iter_mut().for_each(|param| param.gradient.fill(2.0));
        rig.step_all(&mut params.each_mut()).unwrap();
        assert_close(&params.map(|param| param.values).concat(), &[0.9; 8]);
        rig.step_all(&mut []).unwrap();
    }
}

#[test]
fn groups_have_their_own_rate_and_decay() {
    for maker in backends() {
        let mut rig = maker.make(Sgd::new(0.5));
        let group = rig.add_group(0.1, 2.0).unwrap();
        let mut a = rig.param(&[1.0]);
        a.gradient = vec![1.0];
        let mut b = crate::rig::Param { id: rig.add_to(group, 1).unwrap(), ..a.clone() };
        rig.step_all(&mut [&mut a, &mut b]).unwrap();
        assert_close(&[a.values[0], b.values[0]], &[0.5, 0.7]);
        rig.set_lr(0.25).unwrap();
        rig.set_group_lr(group, 0.2).unwrap();
        rig.set_group_weight_decay(group, 0.0).unwrap();
        rig.step_all(&mut [&mut a, &mut b]).unwrap();
        assert_close(&[a.values[0], b.values[0]], &[0.25, 0.5]);
        assert_names(rig.set_lr(f64::NAN), &["lr"]);
        assert_names(maker.make(plain()).add_to(group, 1), &["another optimizer"]);
    }
}

#[test]
fn schedules_set_each_steps_rate() {
    let cases = [
        (Schedule::constant(), [1.0, 1.0, 1.0, 1.0]),
        (Schedule::inverse_time(1.0), [0.5, 1.0 / 3.0, 0.25, 0.2]),
        (Schedule::power(2.0), [1.0, 0.25, 1.0 / 9.0, 0.0625]),
        (Schedule::step(2, 0.1), [1.0, 1.0, 0.1, 0.1]),
        (Schedule::exponential(0.5), [1.0, 0.5, 0.25, 0.125]),
        (Schedule::cosine(2, 0.2), [1.0, 0.6, 0.2, 0.2]),
        (Schedule::exponential(0.5).warm_up(2), [0.5, 1.0, 1.0, 0.5]),
    ];
    for maker in backends() {
        for (schedule, rates) in cases {
            let path = [vec![1.0], maker.path(plain().schedule(schedule), &[1.0; 4])].concat();
            assert_close(&path.windows(2).map(|x| x[0] - x[1]).collect::<Vec<_>>(), &rates);
        }
    }
}

#[test]
fn the_norm_is_over_all_tensors() {
    for maker in backends() {
        let mut rig = maker.make(plain().clip_norm(5.0));
        let (mut a, mut b) = (rig.param(&[0.0]), rig.param(&[0.0]));
        for (gradients, wanted) in
            [([6.0, 8.0], [-3.0, -4.0]), ([0.3, 0.4], [-3.3, -4.4]), ([6e25, 8e25], [-6.3, -8.4])]
        {
            (a.gradient[0], b.gradient[0]) = gradients.into();
            rig.step_all(&mut [&mut a, &mut b]).unwrap();
            assert_close(&[a.values[0], b.values[0]], &wanted);
            assert_close(&[rig.gradient_norm().unwrap().unwrap()], &[gradients[0] / 0.6]);
        }
    }
}

/// Drivers optimise compensated sums away, and a plain one would be off by a percent here.
#[test]
fn the_norm_of_millions_of_values_is_accurate() {
    const LEN: usize = 2000 * 2000;
    for maker in backends() {
        let mut rig = maker.make(plain().clip_norm(1.0));
        let mut x = rig.param(&vec![0.0; LEN]);
        rig.step(&mut x, &vec![0.1; LEN]);
        assert_close(&[rig.gradient_norm().unwrap().unwrap()], &[200.0]);
    }
}

#[test]
fn scaling_comes_before_clipping_and_zeroing_after() {
    for maker in backends() {
        let mut rig = maker.make(plain().gradient_scale(0.5).clip_value(1.0).zero_gradients(true));
        let mut x = rig.param(&[0.0; 4]);
        rig.step(&mut x, &[1.5, 8.0, -8.0, f32::NAN]);
        assert_eq!((&x.values[..3], &x.gradient[..]), (&[-0.75, -1.0, 1.0][..], &[0.0; 4][..]));
        assert!(x.values[3].is_nan(), "clipping must not hide a NaN");
        rig.set_gradient_scale(0.25).unwrap();
        assert_eq!(rig.step(&mut x, &[1.0; 4])[0], -1.0);
    }
}

#[test]
fn a_skipped_step_does_not_count() {
    for maker in backends() {
        for poison in [f32::INFINITY, f32::NAN] {
            let recipe = Recipe::new(Adam::new(0.1))
                .skip_non_finite(true)
                .clip_value(9.0)
                .zero_gradients(true);
            let mut rig = maker.make(recipe);
            let (mut x, mut other) = (rig.param(&[1.0]), rig.param(&[1.0; 3000]));
            for (g, wanted) in [(2.0, 0.9), (poison, 0.9), (-1.0, 0.873366)] {
                (x.gradient[0], other.gradient[2999]) = (g, if g.is_finite() { g } else { 5.0 });
                rig.step_all(&mut [&mut other, &mut x]).unwrap();
                assert_close(&[x.values[0], other.values[2999]], &[wanted; 2]);
                assert_eq!((x.gradient[0], other.gradient[2999]), (0.0, 0.0));
            }
            assert_eq!(rig.counters().readbacks, 0);
            assert_eq!((rig.steps(x.id).unwrap(), rig.skipped().unwrap()), (2, 1));
        }
    }
}

#[test]
fn averages_follow_their_formulas() {
    // The values are 1, 2, 4 and 8.
    let cases = [
        (Average::uniform(), 3.75),
        (Average::tail(2), 6.0),
        (Average::tail(9), 8.0),
        (Average::exponential(0.5), 5.375),
    ];
    for maker in backends() {
        for (average, wanted) in cases {
            let mut rig = maker.make(plain().average(average));
            let mut x = rig.param(&[0.0]);
            assert_names(rig.average(x.id), &["no average"]);
            for g in [-1.0, -1.0, -2.0, -4.0] {
                rig.step(&mut x, &[g]);
            }
            assert_close(&rig.average(x.id).unwrap(), &[wanted]);
            assert_close(&pollster::block_on(rig.average_async(x.id)).unwrap(), &[wanted]);
        }
    }
}

#[test]
fn hidden_rows_keep_their_values_and_moments_and_stay_out_of_the_norm() {
    let (rows, width) = (700, 7);
    let visible: Vec<bool> = (0..rows).map(|row| row % 3 == 0).collect();
    let by_row = |shown: f32, hidden: f32| -> Vec<f32> {
        (0..rows * width).map(|at| if visible[at / width] { shown } else { hidden }).collect()
    };
    for maker in backends() {
        let mut rig =
            maker.make(Recipe::new(AdamW::new(0.1).weight_decay(0.1)).skip_non_finite(true));
        let mut x = rig.param(&by_row(1.0, 1.0));
        rig.set_moment(x.id, "exp_avg", &by_row(0.0, 7.0)).unwrap();
        x.mask = Some(visible.clone());
        assert_close(rig.step(&mut x, &by_row(2.0, f32::NAN)), &by_row(0.89, 1.0));
        assert_close(&rig.moment(x.id, "exp_avg").unwrap(), &by_row(0.2, 7.0));
        assert_close(&[rig.gradient_norm().unwrap().unwrap()], &[2.0 * (234.0_f64 * 7.0).sqrt()]);
        x.mask = Some(vec![true; 3]);
        assert_names(rig.step_all(&mut [&mut x]), &["4900", "3 rows"]);
    }
}
