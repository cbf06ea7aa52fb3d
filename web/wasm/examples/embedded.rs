//! The Rust library on a page's main thread, with the page's own device and buffers. `web/tests/library.spec.ts` calls these.
#![cfg(target_family = "wasm")]

use gradwell::wgpu31::wgpu::util::DeviceExt;
use gradwell::wgpu31::{Network, Optimizer, adopt, wgpu};
use gradwell::{Adam, CustomRule, InputEncoding, Mlp, browser};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

#[wasm_bindgen]
impl Gpu {
    /// A device with no optional feature, or with all that the adapter has.
    pub async fn open(has_features: bool) -> Result<Gpu, JsError> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapter = instance.request_adapter(&Default::default()).await?;
        let required_features =
            if has_features { adapter.features() } else { wgpu::Features::empty() };
        let request = wgpu::DeviceDescriptor { required_features, ..Default::default() };
        let (device, queue) = adapter.request_device(&request).await?;
        Ok(Self { device, queue })
    }

    /// Takes `steps` of Adam on a constant `gradient`, and gives the first moment. It needs no `browser::run`.
    pub async fn adam(&self, gradient: Vec<f32>, steps: u32) -> Result<Vec<f32>, JsError> {
        let recipe = gradwell::Recipe::new(Adam::new(0.1)).clip_norm(1e3);
        let mut adam = Optimizer::new(&self.device, &self.queue, recipe)?;
        let id = adam.add(gradient.len())?;
        let (values, gradient) = (self.buffer(&vec![0.0; gradient.len()]), self.buffer(&gradient));
        let mut encoder = self.encoder();
        for _ in 0..steps {
            adam.step(&mut encoder, &[(id, values.slice(..), gradient.slice(..))])?;
        }
        self.queue.submit([encoder.finish()]);
        // A parameter may be added while those steps are under way.
        let late = adam.add(1)?;
        let mut encoder = self.encoder();
        adam.step(&mut encoder, &[(late, values.slice(..4), gradient.slice(..4))])?;
        self.queue.submit([encoder.finish()]);
        Ok(adam.moment_async(id, "exp_avg").await?)
    }

    /// Fits a hash grid to a wave, and gives the first and the last loss.
    pub async fn field(&self, steps: u32) -> Result<Vec<f64>, JsError> {
        let places = Vec::from_iter((0..256).map(|index| index as f32 / 256.0));
        let wave = Vec::from_iter(places.iter().map(|x| (20.0 * x).sin()));
        let (inputs, targets) = (self.buffer(&places), self.buffer(&wave));
        let grid = InputEncoding::grid().levels(4).resolutions(8, 64).log2_table_size(10);
        let mlp = Mlp::new(&[16]).encoding(grid).rule(Adam::new(0.02)).batch(256);
        let mut network = Network::new(&self.device, &self.queue, &mlp, 1, 1)?;
        let mut losses = Vec::new();
        for steps in [1, steps] {
            let mut encoder = self.encoder();
            for _ in 0..steps {
                network.train_step(&mut encoder, inputs.slice(..), targets.slice(..))?;
            }
            self.queue.submit([encoder.finish()]);
            losses.push(network.loss_async().await?);
        }
        network.model_async().await?;
        Ok(losses)
    }

    /// The WGSL by which a page's own shader calls a network with every kind of encoding.
    pub fn network_wgsl(&self) -> Result<String, JsError> {
        let mlp = Mlp::new(&[16])
            .encoding(InputEncoding::grid().levels(2).log2_table_size(10).columns(0..2))
            .encoding(InputEncoding::frequency().columns(0..2))
            .encoding(InputEncoding::one_blob(4).columns([2]))
            .encoding(InputEncoding::spherical_harmonics(3).columns(3..6));
        Ok(Network::new(&self.device, &self.queue, &mlp, 6, 3)?.wgsl("field", 0, 0)?)
    }

    /// Trains on the digits by the blocking API, and gives the accuracy. That works only inside `browser::run`.
    pub async fn digits(&self, is_inside_run: bool) -> Result<f64, JsError> {
        let device = adopt(&self.device, &self.queue)?;
        let train = move || {
            let (training, test) = gradwell::files::digits()?;
            Mlp::new(&[32])
                .rule(Adam::new(0.01))
                .epochs(10)
                .train(&device, &training)?
                .model()
                .accuracy(&device, &test)
        };
        Ok(if is_inside_run { browser::run(train).await } else { train() }?)
    }

    /// Takes a step of a rule that keeps this WGSL `expression` of the gradient `g`, which is 3, and gives what it kept.
    pub async fn custom_rule(&self, expression: String) -> Result<Vec<f32>, JsError> {
        let wgsl = format!(
            "fn rule(x: f32, g: f32, state: ptr<function, State>, step: Step) -> f32 {{
                state.kept = {expression};
                return x - step.lr * state.kept;
            }}"
        );
        let rule = CustomRule::new("mine", &wgsl, &["kept"], []);
        let mut optimizer = Optimizer::new(&self.device, &self.queue, rule)?;
        let id = optimizer.add(1)?;
        let (values, gradient) = (self.buffer(&[0.0]), self.buffer(&[3.0]));
        let mut encoder = self.encoder();
        optimizer.step(&mut encoder, &[(id, values.slice(..), gradient.slice(..))])?;
        self.queue.submit([encoder.finish()]);
        Ok(optimizer.moment_async(id, "kept").await?)
    }

    fn buffer(&self, values: &[f32]) -> wgpu::Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(values),
            usage: wgpu::BufferUsages::STORAGE,
        })
    }

    fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }
}
