//! Slices, ndarray views and gradients on the host.

use std::ops::ControlFlow;

use gradwell::host::{self, Optimizer, Tensor};
use gradwell::ndarray::{Array2, ShapeBuilder, array, s};
use gradwell::*;

use crate::close::{assert_close, assert_names};

#[test]
fn views_of_any_layout_are_stepped_in_place() {
    let mut sgd =
        Optimizer::new(Recipe::new(Sgd::new(1.0).momentum(0.5)).zero_gradients(true)).unwrap();
    let [columns, transposed] = [4, 4].map(|len| sgd.add(len).unwrap());
    let (mut wide, mut fortran) = (Array2::<f32>::zeros((2, 3)), Array2::<f32>::zeros((2, 2).f()));
    let (mut first, mut second) = (array![[1.0, 2.0], [3.0, 4.0]], array![[1.0, 3.0], [2.0, 4.0]]);
    sgd.step([
        Tensor::new_mut(columns, wide.slice_mut(s![.., ..;2]), &mut first),
        Tensor::new_mut(transposed, &mut fortran, second.view_mut().reversed_axes()),
    ])
    .unwrap();
    assert_eq!(wide, array![[-1.0, 0.0, -2.0], [-3.0, 0.0, -4.0]]);
    assert_eq!(fortran, array![[-1.0, -2.0], [-3.0, -4.0]]);
    assert_eq!(sgd.moment(transposed, "momentum_buffer").unwrap(), [1.0, 2.0, 3.0, 4.0]);
    assert!(first.iter().chain(&second).all(|&g| g == 0.0));
    assert_names(sgd.step([Tensor::new(columns, &mut fortran, &first)]), &["new_mut"]);
}

#[test]
fn a_transposed_gradient_is_refused() {
    let mut sgd = Optimizer::new(Sgd::new(1.0)).unwrap();
    let (id, mut x) = (sgd.add(6).unwrap(), Array2::<f32>::zeros((2, 3)));
    assert_names(sgd.step([Tensor::new(id, &mut x, &Array2::ones((3, 2)))]), &["[2, 3]", "[3, 2]"]);
    assert_eq!(x.sum(), 0.0);
}

#[test]
fn large_tensors_are_stepped_to_the_last_value() {
    for (len, rule, gradient, wanted) in [
        (16_776_961, Rule::from(Sgd::new(0.5)), 1.0, 0.5),
        (33_554_433, Adam::new(0.1).into(), 2.0, 0.9),
    ] {
        let (mut optimizer, mut x) = (Optimizer::new(rule).unwrap(), vec![1.0; len]);
        let id = optimizer.add(len).unwrap();
        optimizer.step([Tensor::new(id, &mut x, &vec![gradient; len])]).unwrap();
        assert!(x.iter().all(|x| (x - wanted).abs() < 1e-5));
    }
}

#[test]
fn public_types_and_futures_cross_threads() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>(value: T) -> T {
        value
    }
    shared::<(Optimizer, Device, Dataset, Mlp, Fit, Trainer, Recipe, Error)>();
    assert!(!pollster::block_on(sent(Device::gpu_async())).unwrap().info().is_cpu());
    let mut adam = Optimizer::new(Adam::default()).unwrap();
    let id = adam.add(1).unwrap();
    assert_eq!(pollster::block_on(sent(adam.moment_async(id, "exp_avg"))).unwrap(), [0.0]);
}

pub const ROWS: usize = 1000;

/// The mean of ½(x − row)², where a row's value is its index.
pub struct Centre;

impl host::Gradient for Centre {
    fn rows(&self) -> usize {
        ROWS
    }

    fn gradient(&mut self, x: &[f32], rows: &[u32], g: &mut [f32]) -> Result<f32, BoxError> {
        let x = x.first().ok_or("no parameter")?;
        let errors = rows.iter().map(|&row| x - row as f32);
        g[0] = errors.clone().sum::<f32>() / rows.len() as f32;
        Ok(errors.map(|e| 0.5 * e * e).sum::<f32>() / rows.len() as f32)
    }
}

#[test]
fn each_epoch_visits_every_row_once() {
    // At the rate 1/t, SGD keeps the running mean of the batches' means.
    let recipe = Recipe::new(Sgd::new(1.0)).schedule(Schedule::power(1.0));
    let mut x = [0.0];
    let report =
        host::train(&Trainer::new(recipe).epochs(2).batch(50), &mut Centre, &mut x).unwrap();
    assert_close(&x, &[499.5]);
    assert_eq!((report.epochs(), report.steps()), (2, 40));
}

#[test]
fn an_observer_can_end_the_run() {
    let trainer = Trainer::default().batch(1).epochs(usize::MAX);
    let stop = |progress: &Progress<'_>| {
        if progress.steps() > 1000 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let report = host::train_with(&trainer, &mut Centre, &mut [0.0], stop).unwrap();
    assert!(report.epochs() == 2 && report.steps() < 2000, "{report:?}");
}

#[test]
fn the_callers_error_and_a_last_bad_step_are_reported() {
    assert!(matches!(
        assert_names(host::train(&Trainer::default(), &mut Centre, &mut []), &["no parameter"]),
        Error::Gradient(_)
    ));
    let one_step = Trainer::new(Sgd::new(1e38)).epochs(1).batch(ROWS);
    assert_names(host::train(&one_step, &mut Centre, &mut [0.0]), &["diverged in epoch 1"]);
}
