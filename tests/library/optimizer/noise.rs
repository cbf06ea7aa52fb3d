//! Langevin noise.

use gradwell::{Adam, Ftrl, Loss, Mlp, Recipe, Schedule, Sgd};

use crate::close::assert_names;
use crate::rig::{DEVICES, Maker, backends};
use crate::solvers::reference::Reference;

const LEN: usize = 100_001;

/// Two parameters' draws in each of two steps, at a deviation of 1.
fn draws(maker: Maker, seed: u64) -> Vec<Vec<f64>> {
    let mut rig = maker.make(Recipe::new(Sgd::new(0.125)).langevin(4.0).seed(seed));
    let (mut params, mut draws) = ([0, 1].map(|_| rig.param(&vec![0.0; LEN])), Vec::new());
    for _ in 0..2 {
        rig.step_all(&mut params.each_mut()).unwrap();
        for param in &mut params {
            draws.push(param.values.iter_mut().map(|x| std::mem::take(x).into()).collect());
        }
    }
    draws
}

fn mean_product(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / LEN as f64
}

#[test]
fn draws_are_standard_normal_independent_and_alike_on_every_backend() {
    let all: Vec<_> = backends().map(|maker| [draws(maker, 0), draws(maker, 1)].concat()).collect();
    // Four and a half standard errors.
    let chance = 4.5 / (LEN as f64).sqrt();
    for (index, one) in all[0].iter().enumerate() {
        let mut sorted = one.clone();
        sorted.sort_by(f64::total_cmp);
        let off = |(rank, x): (usize, &f64)| {
            (0.5 * libm::erfc(-x / 2_f64.sqrt()) - rank as f64 / LEN as f64).abs()
        };
        assert!(sorted.iter().enumerate().map(off).all(|off| off < 0.5 * chance));
        assert!((mean_product(one, one) - 1.0).abs() < 2_f64.sqrt() * chance);
        let others = all[0][..index].iter().map(Vec::as_slice);
        let shifted = [1, 2, 4, 128, 1024, 1 << 14, LEN / 2].map(|lag| &one[lag..]);
        assert!(others.chain(shifted).all(|other| mean_product(one, other).abs() < chance));
    }
    for other in &all[1..] {
        // A GPU's logarithm is coarse near 1, where the radius is small.
        assert!(other.concat().iter().zip(all[0].concat()).all(|(a, b)| (a - b).abs() < 1e-3));
    }
}

#[test]
fn sgd_samples_the_gibbs_density() {
    // For the loss ½k·x², the discrete chain's variance is T/(k·(1 − lr·k/2)).
    let (lr, temperature, k) = (0.1, 0.3, 2.0);
    for maker in backends() {
        let mut rig = maker.make(Recipe::new(Sgd::new(lr).weight_decay(k)).langevin(temperature));
        let mut param = rig.param(&vec![5.0; LEN]);
        (0..60).for_each(|_| rig.step_all(&mut [&mut param]).unwrap());
        let values: Vec<_> = param.values.iter().copied().map(f64::from).collect();
        let ratio = mean_product(&values, &values) * k * (1.0 - 0.5 * lr * k) / temperature;
        assert!((ratio - 1.0).abs() < 0.02, "{ratio}");
    }
}

#[test]
fn noise_follows_the_schedule_and_spares_hidden_rows_and_skipped_steps() {
    let recipe = Recipe::new(Adam::new(0.5)).langevin(1.0).skip_non_finite(true);
    for maker in backends() {
        let steady = maker.path(recipe.clone(), &[0.0; 2]);
        let falling =
            maker.path(recipe.clone().schedule(Schedule::step(2, 0.25)), &[0.0, f32::NAN, 0.0]);
        assert_eq!(falling[..2], [steady[0]; 2]);
        assert!(((falling[2] - falling[1]) / (steady[1] - steady[0]) - 0.5).abs() < 1e-4);

        let [whole, masked] = [None, Some(vec![false, true, false, true])].map(|mask| {
            let mut rig = maker.make(recipe.clone());
            let mut param = rig.param(&[0.0; 4 * 135]);
            param.mask = mask;
            rig.step(&mut param, &[0.0; 4 * 135]).to_vec()
        });
        let is_right = |at: usize| masked[at] == if at / 135 % 2 == 1 { whole[at] } else { 0.0 };
        assert!((0..whole.len()).all(is_right) && !whole.contains(&0.0));
    }
}

#[test]
fn a_saved_state_goes_on_with_the_same_noise() {
    let (recipe, folder) = (Recipe::new(Sgd::new(0.1)).langevin(1.0), tempfile::tempdir().unwrap());
    for maker in backends() {
        let (mut first, mut second) = (maker.make(recipe.clone()), maker.make(recipe.clone()));
        let (removed, mut param) = (first.param(&[0.0]), first.param(&[0.0; 9]));
        first.remove(removed.id).unwrap();
        let mut twin = second.param(first.step(&mut param, &[0.0; 9]));
        first.save(folder.path().join("state")).unwrap();
        second.load(folder.path().join("state")).unwrap();
        assert_eq!(first.step(&mut param, &[0.0; 9]), second.step(&mut twin, &[0.0; 9]));
    }
}

/// No width is a multiple of four, so noise reaches the padding of wide and of fused layers.
#[test]
fn a_noisy_network_trains_alike_on_both_backends() {
    let data = Reference::correlated(200, Loss::Softmax).dataset(false);
    let mlp = Mlp::new(&[131, 7]).activation(gradwell::Activation::Tanh).epochs(3);
    let train = |device, temperature| {
        let mlp = mlp.clone().rule(Recipe::new(Sgd::new(0.1)).langevin(temperature));
        mlp.train(device, &data).unwrap().objective()
    };
    let [cpu, gpu] = DEVICES.each_ref().map(|device| train(device, 0.01));
    assert!((gpu / cpu - 1.0).abs() < 1e-4 && (train(&DEVICES[0], 0.0) / cpu - 1.0).abs() > 1e-2);
}

#[test]
fn bad_noise_is_refused() {
    for maker in backends() {
        let make = |recipe: Recipe| maker.try_make(recipe).map(drop);
        assert_names(make(Recipe::new(Sgd::new(0.1)).langevin(-1.0)), &["temperature"]);
        assert_names(make(Recipe::new(Ftrl::default()).langevin(1.0)), &["ftrl", "Langevin"]);
    }
}
