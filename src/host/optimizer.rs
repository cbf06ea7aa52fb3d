use std::ops::{Deref, DerefMut};

use super::Tensor;
use crate::device::Stream;
use crate::{Device, OptimizerState, Recipe, Result};

/// Steps slices and ndarray views in place, on the CPU backend.
///
/// It dereferences to [`OptimizerState`], which adds parameters and reaches their state.
///
/// ```
/// use gradwell::host::{Optimizer, Tensor};
///
/// let mut adam = Optimizer::new(gradwell::Adam::new(0.1))?;
/// let mut x = vec![3.0, -2.0];
/// let id = adam.add(x.len())?;
/// for _ in 0..300 {
///     let gradient = x.clone(); // of ½‖x‖²
///     adam.step([Tensor::new(id, &mut x, &gradient)])?;
/// }
/// assert!(x.iter().all(|x| x.abs() < 1e-4));
/// # Ok::<(), gradwell::Error>(())
/// ```
pub struct Optimizer {
    state: OptimizerState,
    stream: Stream,
}

impl Optimizer {
    /// An optimizer with no parameters yet, from a rule or a [`Recipe`].
    pub fn new(recipe: impl Into<Recipe>) -> Result<Self> {
        let device = Device::cpu();
        Ok(Self { stream: device.stream(), state: OptimizerState::new(device, recipe.into())? })
    }

    /// Takes one step. A parameter that is left out is not stepped. After an error, nothing has
    /// changed.
    pub fn step<'a>(&mut self, tensors: impl IntoIterator<Item = Tensor<'a>>) -> Result<()> {
        let mut tensors: Vec<_> = tensors.into_iter().collect();
        let given = tensors.iter_mut().map(Tensor::operands).collect::<Result<_>>()?;
        self.state.record(&mut self.stream, given)?.done();
        tensors.into_iter().for_each(Tensor::write_back);
        Ok(())
    }
}

impl Deref for Optimizer {
    type Target = OptimizerState;

    fn deref(&self) -> &OptimizerState {
        &self.state
    }
}

impl DerefMut for Optimizer {
    fn deref_mut(&mut self) -> &mut OptimizerState {
        &mut self.state
    }
}

impl std::fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.state.fmt(f)
    }
}
