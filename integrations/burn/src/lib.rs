//! Steps a Burn module's parameters in place, with one fused gradwell step for all of them.
//!
//! Burn believes that a tensor never changes, and this breaks that belief: a `clone` of the module
//! shares its memory and changes too. To keep a snapshot, read the values out.

mod memory;

use std::collections::HashMap;

use anyhow::{Context, Result};
use burn::backend::wgpu::{CubeTensor, WgpuSetup};
use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{Device, Tensor};
use gradwell::Recipe;
use gradwell::wgpu30::Optimizer;
use memory::Memory;

pub struct FusedOptimizer {
    optimizer: Optimizer,
    known: HashMap<ParamId, Known>,
    device: Device,
    setup: WgpuSetup,
}

/// A parameter that has been stepped. Its values stay where they are until Burn replaces them.
struct Known {
    id: gradwell::ParamId,
    identity: u64,
    values: Memory,
}

impl FusedOptimizer {
    /// `device` and `setup` are the pair that `Device::wgpu_options().init_with_setup()` gives.
    pub fn new(device: &Device, setup: &WgpuSetup, recipe: impl Into<Recipe>) -> Result<Self> {
        let optimizer = Optimizer::new(&setup.device, &setup.queue, recipe)?;
        Ok(Self { optimizer, known: HashMap::new(), device: device.clone(), setup: setup.clone() })
    }

    /// Steps every parameter that has a gradient.
    pub fn step(&mut self, module: &impl Module, gradients: GradientsParams) -> Result<()> {
        let mut visit = Visit { owner: self, gradients, found: Vec::new() };
        module.visit(&mut visit);
        let (ids, gradients): (Vec<_>, Vec<_>) = visit.found.into_iter().collect::<Result<_>>()?;
        let gradients = Memory::of_all(gradients)?;
        let tensors: Vec<_> = (ids.iter().map(|id| &self.known[id]).zip(&gradients))
            .map(|(known, gradient)| (known.id, known.values.slice(), gradient.slice()))
            .collect();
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

    fn locate<const D: usize>(&mut self, param: &Param<Tensor<D>>) -> Result<()> {
        let values = param.val().inner();
        let (identity, known) = (memory::identity(values.clone())?, self.known.get(&param.id));
        if known.is_none_or(|known| known.identity != identity) {
            let len = values.shape().num_elements();
            let id = known.map_or_else(|| self.optimizer.add(len), |known| Ok(known.id))?;
            let values = Memory::of_all(vec![memory::resolve(values)?])?.remove(0);
            self.known.insert(param.id, Known { id, identity, values });
        }
        Ok(())
    }
}

struct Visit<'a> {
    owner: &'a mut FusedOptimizer,
    gradients: GradientsParams,
    found: Vec<Result<(ParamId, CubeTensor)>>,
}

impl ModuleVisitor for Visit<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let Some(gradient) = self.gradients.remove::<D>(param.id) else { return };
        let found =
            self.owner.locate(param).and_then(|()| Ok((param.id, memory::resolve(gradient)?)));
        self.found.push(found.with_context(|| format!("parameter {} cannot be stepped", param.id)));
    }
}
