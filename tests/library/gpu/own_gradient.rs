//! The scheduler on a caller's kernels, and the built-in network on a caller's device.

use gradwell::{Average, BoxError, Error, Mlp, Recipe, Sgd, Solver, Structure, Trainer};

use super::api::{Batch, Gradient, adopt, train};
use super::rig::{GPU, floats, wgpu};
use crate::close::{assert_close, assert_names};

struct Centre {
    x: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    group: Option<wgpu::BindGroup>,
    bind: bool,
}

impl Centre {
    fn new() -> Self {
        let module = GPU.device.create_shader_module(wgpu::include_wgsl!("centre.wgsl"));
        let pipeline = GPU.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        Self { x: GPU.buffer(&[0.0_f32; 2]), pipeline, group: None, bind: true }
    }
}

impl Gradient for Centre {
    fn rows(&self) -> usize {
        crate::host::ROWS
    }

    fn parameters(&self) -> Vec<(wgpu::BufferSlice<'_>, wgpu::BufferSlice<'_>)> {
        vec![(floats(&self.x, 0..1), floats(&self.x, 1..2))]
    }

    fn begin(&mut self, batch: &Batch) -> Result<(), BoxError> {
        let entry = |(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::Buffer::as_entire_binding(buffer),
        };
        let entries = [(0, batch.rows()), (1, batch.losses()), (2, &self.x)].map(entry);
        let layout = &self.pipeline.get_bind_group_layout(0);
        self.group = Some(GPU.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        }));
        Ok(())
    }

    fn record(&mut self, encoder: &mut wgpu::CommandEncoder, _: &Batch) -> Result<(), BoxError> {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, self.group.as_ref().filter(|_| self.bind), &[]);
        pass.dispatch_workgroups(1, 1, 1);
        Ok(())
    }
}

#[test]
fn a_callers_kernel_trains_as_the_same_model_on_the_host_does() {
    for recipe in
        [Recipe::new(Sgd::new(0.05)), Recipe::new(Sgd::new(0.05)).average(Average::tail(50))]
    {
        let (trainer, mut model, mut x) =
            (Trainer::new(recipe).epochs(3).batch(7).seed(5), Centre::new(), [0.0]);
        let report = train(&trainer, &GPU.device, &GPU.queue, &mut model).unwrap();
        let twin = gradwell::host::train(&trainer, &mut crate::host::Centre, &mut x).unwrap();
        assert_close(&GPU.read(&model.x)[..1], &x);
        assert_close(
            &report.losses().iter().map(|&loss| loss as f32).collect::<Vec<_>>(),
            twin.losses(),
        );
        let counters = report.counters();
        assert_eq!((report.steps(), counters.readbacks), (3 * 143, 4));
        // Metal counts thousands of passes in one submit as a lost device.
        assert!((8..100).contains(&(counters.passes / counters.submits)), "{counters:?}");
    }
}

#[test]
fn the_solvers_run_on_a_callers_kernel() {
    for solver in [Solver::svrg(), Solver::lbfgs(), Solver::fista()] {
        let (trainer, mut model, mut x) =
            (Trainer::default().solver(solver).l2(1.0).epochs(40), Centre::new(), [0.0]);
        train(&trainer, &GPU.device, &GPU.queue, &mut model).unwrap();
        // The ridge halves the mean.
        gradwell::host::train(
            &Trainer::default().solver(Solver::lbfgs()),
            &mut crate::host::Centre,
            &mut x,
        )
        .unwrap();
        assert!(
            x[0] > 0.1 && (2.0 * GPU.read(&model.x)[0] / x[0] - 1.0).abs() < 1e-3,
            "{trainer:?}"
        );
    }
}

#[test]
fn the_admms_put_a_structure_on_a_callers_kernel() {
    let mut mean = [0.0];
    gradwell::host::train(
        &Trainer::default().solver(Solver::lbfgs()),
        &mut crate::host::Centre,
        &mut mean,
    )
    .unwrap();
    for solver in [Solver::svrg_admm(), Solver::linearized_admm()] {
        // Two groups of the one value shrink it by their strengths.
        let structure = Structure::groups([[0], [0]], 0.25 * f64::from(mean[0]));
        let (trainer, mut model) =
            (Trainer::default().solver(solver).structure(structure).epochs(200), Centre::new());
        train(&trainer, &GPU.device, &GPU.queue, &mut model).unwrap();
        assert!((2.0 * GPU.read(&model.x)[0] / mean[0] - 1.0).abs() < 1e-3, "{trainer:?}");
    }
}

#[test]
fn a_callers_invalid_command_and_a_diverging_run_are_errors() {
    let run = |trainer: &Trainer, mut model| train(trainer, &GPU.device, &GPU.queue, &mut model);
    let unbound = Centre { bind: false, ..Centre::new() };
    assert!(matches!(run(&Trainer::default(), unbound), Err(Error::Device(_))));
    assert_names(run(&Trainer::new(Sgd::new(1e3)), Centre::new()), &["diverged in epoch 1"]);
}

#[test]
fn the_built_in_network_trains_on_a_callers_device() {
    let (data, device) = (crate::mlp::blobs(120), adopt(&GPU.device, &GPU.queue).unwrap());
    let mlp = Mlp::new(&[8]).rule(Sgd::new(0.5)).epochs(10);
    let fit = mlp.train(&device, &data).unwrap();
    assert_eq!(fit.model().accuracy(&device, &data).unwrap(), 1.0);
}
