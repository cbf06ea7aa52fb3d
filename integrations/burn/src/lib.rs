//! Steps a Burn module's parameters in place, with one fused gradwell step for all of them.
//!
//! Burn believes that a tensor never changes, and this breaks that belief: a `clone` of the module
//! shares its memory and changes too. To keep a snapshot, read the values out.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, ensure};
use burn::backend::wgpu::{AutoCompiler, CubeBackend, Wgpu, WgpuResource, WgpuSetup};
use burn::cubecl::wgpu::WgpuServer;
use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{DType, Device, Tensor};
use gradwell::Recipe;
use gradwell::wgpu30::{Optimizer, wgpu};

pub struct FusedOptimizer {
    optimizer: Optimizer,
    ids: HashMap<ParamId, gradwell::ParamId>,
    device: Device,
    setup: WgpuSetup,
}

impl FusedOptimizer {
    /// `device` and `setup` are the pair that `Device::wgpu_options().init_with_setup()` gives.
    pub fn new(device: &Device, setup: &WgpuSetup, recipe: impl Into<Recipe>) -> Result<Self> {
        let optimizer = Optimizer::new(&setup.device, &setup.queue, recipe)?;
        Ok(Self { optimizer, ids: HashMap::new(), device: device.clone(), setup: setup.clone() })
    }

    /// Steps every parameter that has a gradient.
    pub fn step(&mut self, module: &impl Module, gradients: GradientsParams) -> Result<()> {
        let mut pairs = Pairs { gradients, found: Vec::new() };
        module.visit(&mut pairs);
        let pairs: Vec<_> = pairs.found.into_iter().collect::<Result<_>>()?;
        let mut tensors = Vec::new();
        for (burn_id, values, gradient) in &pairs {
            if !self.ids.contains_key(burn_id) {
                self.ids.insert(*burn_id, self.optimizer.add(values.len)?);
            }
            tensors.push((self.ids[burn_id], values.slice(), gradient.slice()));
        }
        // Burn is lazy, and an operation still queued would read the stepped values.
        self.device.flush()?;
        let mut encoder = self.setup.device.create_command_encoder(&Default::default());
        self.optimizer.step(&mut encoder, &tensors)?;
        self.setup.queue.submit([encoder.finish()]);
        Ok(())
    }

    /// The rates, the moments and the state file.
    pub fn state(&mut self) -> &mut gradwell::OptimizerState {
        &mut self.optimizer
    }
}

/// A tensor's memory, which Burn neither moves nor reuses while this is held.
struct Memory {
    _lease: Box<dyn std::any::Any>,
    buffer: wgpu::Buffer,
    offset: u64,
    len: usize,
}

impl Memory {
    fn of<const D: usize>(tensor: Tensor<D>) -> Result<Self> {
        let len = tensor.shape().num_elements();
        let fused = tensor.try_into_primitive::<Wgpu>().map_err(|why| anyhow!("{why:?}"))?;
        let cube = fused.client.clone().resolve_tensor_float::<CubeBackend>(fused)?;
        ensure!(cube.dtype == DType::F32, "it is {:?}, not F32", cube.dtype);
        ensure!(cube.is_contiguous(), "it is not contiguous");
        let lease = cube.client.get_resource::<WgpuServer<AutoCompiler>>(cube.handle)?;
        let WgpuResource { buffer, offset, .. } = lease.resource();
        Ok(Self { buffer: buffer.clone(), offset: *offset, len, _lease: Box::new(lease) })
    }

    fn slice(&self) -> wgpu::BufferSlice<'_> {
        self.buffer.slice(self.offset..self.offset + 4 * self.len as u64)
    }
}

struct Pairs {
    gradients: GradientsParams,
    found: Vec<Result<(ParamId, Memory, Memory)>>,
}

impl ModuleVisitor for Pairs {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let Some(gradient) = self.gradients.remove::<D>(param.id) else { return };
        let pair = || anyhow::Ok((param.id, Memory::of(param.val().inner())?, Memory::of(gradient)?));
        self.found.push(pair().with_context(|| format!("parameter {} cannot be stepped", param.id)));
    }
}
