//! Mistakes with buffers give typed errors, and leave everything as it was.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gradwell::{Adam, Average, BoxError, Error, Loss, Mlp, Recipe, Solver, Trainer};

use super::rig::{GPU, Gpu, floats, wgpu};
use crate::close::{assert_close, assert_names};
use crate::solvers::reference::Reference;

#[test]
fn each_mistake_is_named_and_changes_nothing() {
    let (values, gradient) = (GPU.buffer(&[1.0_f32; 8]), GPU.buffer(&[2.0_f32; 8]));
    let uniform = GPU.buffer_for(wgpu::BufferUsages::UNIFORM, &[2.0_f32; 4]);
    let elsewhere = Gpu::open(wgpu::Limits::default()).buffer(&[2.0_f32; 4]);
    let destroyed = GPU.buffer(&[2.0_f32; 4]);
    destroyed.destroy();
    let mut adam = GPU.optimizer(Recipe::new(Adam::new(0.1)).average(Average::uniform()));
    let [a, b] = [4, 4].map(|len| adam.add(len).unwrap());
    let stranger = GPU.optimizer(Adam::default()).add(4).unwrap();
    let good = (a, floats(&values, 0..4), floats(&gradient, 0..4));
    let (x, g) = (floats(&values, 4..8), floats(&gradient, 4..8));
    let is_buffer: fn(&Error) -> bool = |error| matches!(error, Error::Buffer(_));
    let cases = [
        ((b, x, uniform.slice(..)), "gradient of parameter 1 lacks STORAGE", is_buffer),
        ((b, uniform.slice(..), g), "values of parameter 1 lacks STORAGE", is_buffer),
        ((b, x, elsewhere.slice(..)), "cannot be used", is_buffer),
        ((b, destroyed.slice(..), g), "cannot be used", is_buffer),
        ((b, x, gradient.slice(2..18)), "multiples of 4", is_buffer),
        ((b, floats(&values, 3..7), g), "overlap", is_buffer),
        ((b, x, floats(&values, 0..4)), "overlap", is_buffer),
        ((b, x, floats(&gradient, 4..7)), "length 4", |error| matches!(error, Error::Shape(_))),
        ((a, x, g), "twice", |error| matches!(error, Error::State(_))),
        ((stranger, x, g), "another optimizer", |error| matches!(error, Error::State(_))),
    ];
    for (bad, cause, is_kind) in cases {
        assert!(is_kind(&assert_names(
            GPU.submit(|encoder| adam.step(encoder, &[good, bad])),
            &[cause]
        )));
    }
    assert_eq!((GPU.read(&values), adam.steps(a).unwrap()), (vec![1.0; 8], 0));
    GPU.submit(|encoder| adam.step(encoder, &[good, (b, x, g)])).unwrap();
    for to in [&elsewhere, &destroyed, &uniform] {
        assert!(is_buffer(
            &GPU.submit(|encoder| adam.copy_average(encoder, a, to.slice(..))).unwrap_err()
        ));
    }
    assert_close(&GPU.read(&values), &[0.9; 8]);
}

#[test]
fn the_callers_error_handler_sees_their_errors_and_none_of_ours() {
    let (gpu, seen) = (Gpu::open(wgpu::Limits::default()), Arc::new(AtomicUsize::new(0)));
    let count = seen.clone();
    gpu.device.on_uncaptured_error(Arc::new(move |_| _ = count.fetch_add(1, Ordering::SeqCst)));
    let mut adam = gpu.optimizer(Adam::default());
    let (id, own, foreign) = (adam.add(1).unwrap(), gpu.buffer(&[1.0_f32]), GPU.buffer(&[1.0_f32]));
    assert!(
        gpu.submit(|encoder| adam.step(encoder, &[(id, own.slice(..), foreign.slice(..))]))
            .is_err()
    );
    assert_eq!(seen.load(Ordering::SeqCst), 0);
    gpu.queue.write_buffer(&own, 0, &[0; 64]);
    assert_eq!(seen.load(Ordering::SeqCst), 1);
}

#[test]
fn a_destroyed_device_is_an_error_at_the_next_step() {
    let gpu = Gpu::open(wgpu::Limits::default());
    let (mut adam, values, gradient) =
        (gpu.optimizer(Adam::default()), gpu.buffer(&[1.0_f32]), gpu.buffer(&[2.0_f32]));
    let tensors = [(adam.add(1).unwrap(), values.slice(..), gradient.slice(..))];
    gpu.submit(|encoder| adam.step(encoder, &tensors)).unwrap();
    gpu.device.destroy();
    let faults = [adam.step(&mut gpu.encoder(), &tensors), adam.save("never-written")];
    assert!(faults.iter().all(|fault| matches!(fault, Err(Error::DeviceLost(_)))), "{faults:?}");
}

#[test]
fn a_run_whose_device_is_destroyed_fails_and_resumes_on_another() {
    let (data, folder) =
        (Reference::correlated(100, Loss::Logistic).dataset(false), tempfile::tempdir().unwrap());
    let path = folder.path().join("run.ckpt");
    let adopt = |gpu: &Gpu| super::api::adopt(&gpu.device, &gpu.queue).unwrap();
    let mlp = Mlp::new(&[4]).epochs(10);
    for mlp in
        [mlp.clone(), mlp.clone().checkpoint(&path), mlp.solver(Solver::svrg()).checkpoint(&path)]
    {
        let gpu = Gpu::open(wgpu::Limits::default());
        let failed = mlp.train_with(&adopt(&gpu), &data, |progress| {
            (progress.losses().len() == 3).then(|| gpu.device.destroy());
            ControlFlow::Continue(())
        });
        assert!(matches!(failed, Err(Error::DeviceLost(_))), "{failed:?}");
        if path.exists() {
            let [resumed, unbroken] =
                [mlp.clone().resume(&path), mlp].map(|mlp| mlp.train(&adopt(&GPU), &data).unwrap());
            assert_eq!(resumed.model().weights(), unbroken.model().weights());
        }
    }
}

#[test]
fn a_callers_invalid_command_is_an_error() {
    struct Careless([wgpu::Buffer; 2]);
    impl super::api::Gradient for Careless {
        fn rows(&self) -> usize {
            4
        }
        fn parameters(&self) -> Vec<(wgpu::BufferSlice<'_>, wgpu::BufferSlice<'_>)> {
            vec![(self.0[0].slice(..), self.0[1].slice(..))]
        }
        fn begin(&mut self, _: &super::api::Batch) -> Result<(), BoxError> {
            Ok(())
        }
        fn record(
            &mut self,
            encoder: &mut wgpu::CommandEncoder,
            _: &super::api::Batch,
        ) -> Result<(), BoxError> {
            encoder.clear_buffer(&self.0[1], 0, Some(400));
            Ok(())
        }
    }
    let mut model = Careless([1.0_f32; 2].map(|value| GPU.buffer(&[value])));
    let failed = super::api::train(&Trainer::default(), &GPU.device, &GPU.queue, &mut model);
    assert!(matches!(failed, Err(Error::Device(_))), "{failed:?}");
}
