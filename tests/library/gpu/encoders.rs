//! Steps in encoders that the library never sees submitted.

use gradwell::{Adam, Error, Loss, Mlp, Recipe, Schedule, Sgd, Solver};

use super::rig::{GPU, Optimizer};
use crate::close::assert_close;
use crate::solvers::reference::Reference;

#[test]
fn five_thousand_steps_in_one_encoder_each_have_their_own_rate() {
    let (values, gradient) = (GPU.buffer(&[0.0_f32]), GPU.buffer(&[1.0_f32]));
    let mut sgd = GPU.optimizer(Sgd::default());
    let id = sgd.add(1).unwrap();
    let rates = (0..5000).map(|step| f64::from(step * 37 % 101));
    GPU.submit(|encoder| {
        for rate in rates.clone() {
            sgd.set_lr(rate).unwrap();
            sgd.step(encoder, &[(id, values.slice(..), gradient.slice(..))]).unwrap();
        }
    });
    assert_eq!(GPU.read(&values), [-rates.sum::<f64>() as f32]);
    assert_eq!(sgd.steps(id).unwrap(), 5000);
}

#[test]
fn a_dropped_encoder_leaves_the_state_as_it_was() {
    let (values, gradients) =
        (GPU.buffer(&[1.0_f32]), [2.0_f32, 7.0, -1.0].map(|g| GPU.buffer(&[g])));
    let mut adam = GPU.optimizer(Recipe::new(Adam::new(0.1)).schedule(Schedule::step(2, 0.0)));
    let id = adam.add(1).unwrap();
    let tensor = |index: usize| [(id, values.slice(..), gradients[index].slice(..))];
    GPU.submit(|encoder| adam.step(encoder, &tensor(0))).unwrap();
    for finished in [false, true] {
        let mut encoder = GPU.encoder();
        adam.step(&mut encoder, &tensor(1)).unwrap();
        assert!(matches!(adam.resize(id, 2), Err(Error::Unsubmitted)));
        drop(finished.then(move || encoder.finish()));
    }
    GPU.submit(|encoder| adam.step(encoder, &tensor(2))).unwrap();
    assert_close(&GPU.read(&values), &[0.873366]);
    assert_eq!(adam.steps(id).unwrap(), 2);
}

#[test]
fn a_parameter_may_join_while_steps_are_unsubmitted() {
    let (values, gradients) =
        ([1.0_f32; 2].map(|x| GPU.buffer(&[x])), [2.0_f32, -1.0].map(|g| GPU.buffer(&[g])));
    let mut adam = GPU.optimizer(Adam::new(0.1));
    let tensor = |id, x: usize, g: usize| (id, values[x].slice(..), gradients[g].slice(..));
    let early = adam.add(1).unwrap();
    let (mut first, mut second) = (GPU.encoder(), GPU.encoder());
    adam.step(&mut first, &[tensor(early, 0, 0)]).unwrap();
    let late = adam.add(1).unwrap();
    adam.step(&mut second, &[tensor(early, 0, 1), tensor(late, 1, 0)]).unwrap();
    GPU.queue.submit([first.finish(), second.finish()]);
    GPU.submit(|encoder| adam.step(encoder, &[tensor(late, 1, 1)])).unwrap();
    assert_close(&values.each_ref().map(|buffer| GPU.read(buffer)[0]), &[0.873366; 2]);
}

#[test]
fn optimizers_on_several_threads_share_a_device() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    std::thread::scope(|scope| {
        for rate in [1.0, 2.0, 3.0, 4.0] {
            let mut sgd: Optimizer = shareable(GPU.optimizer(Sgd::new(rate)));
            scope.spawn(move || {
                let (id, values, gradient) =
                    (sgd.add(1).unwrap(), GPU.buffer(&[0.0_f32]), GPU.buffer(&[-1.0_f32]));
                for _ in 0..100 {
                    GPU.submit(|encoder| {
                        sgd.step(encoder, &[(id, values.slice(..), gradient.slice(..))])
                    })
                    .unwrap();
                }
                assert_eq!(GPU.read(&values), [100.0 * rate as f32]);
            });
        }
    });
}

#[test]
fn runs_on_several_threads_share_a_device() {
    let device = super::api::adopt(&GPU.device, &GPU.queue).unwrap();
    let reference = Reference::correlated(200, Loss::Logistic);
    let run = |seed: u64| match seed % 2 {
        0 => Mlp::new(&[8])
            .seed(seed)
            .epochs(10)
            .train(&device, &reference.dataset(false))
            .unwrap()
            .into_model(),
        _ => reference
            .problem(true)
            .solve(&device, Solver::saga().seed(seed).epochs(10))
            .unwrap()
            .model()
            .clone(),
    };
    let together = std::thread::scope(|scope| {
        [0, 1, 2, 3].map(|seed| scope.spawn(move || run(seed))).map(|thread| thread.join().unwrap())
    });
    for (seed, model) in (0..).zip(together) {
        assert_eq!(model.weights(), run(seed).weights());
    }
}
