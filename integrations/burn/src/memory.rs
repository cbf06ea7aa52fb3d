//! Finding a Burn tensor in wgpu's memory.

use anyhow::{Result, anyhow, ensure};
use burn::backend::wgpu::{AutoCompiler, CubeBackend, CubeTensor, Wgpu, WgpuResource};
use burn::cubecl::wgpu::WgpuServer;
use burn::tensor::{DType, Tensor};
use gradwell::wgpu30::wgpu;

/// Burn's name for a tensor's contents. Any operation gives its result a new one.
pub fn identity<const D: usize>(tensor: Tensor<D>) -> Result<u64> {
    Ok(tensor.try_into_primitive::<Wgpu>().map_err(|why| anyhow!("{why:?}"))?.id.value())
}

/// Runs whatever the tensor is waiting for.
pub fn resolve<const D: usize>(tensor: Tensor<D>) -> Result<CubeTensor> {
    let fused = tensor.try_into_primitive::<Wgpu>().map_err(|why| anyhow!("{why:?}"))?;
    let cube = fused.client.clone().resolve_tensor_float::<CubeBackend>(fused)?;
    ensure!(cube.dtype == DType::F32, "it is {:?}, not F32", cube.dtype);
    ensure!(cube.is_contiguous(), "it is not contiguous");
    Ok(cube)
}

/// A tensor's memory, which Burn neither moves nor reuses while this is held.
pub struct Memory {
    _lease: Box<dyn Send>,
    buffer: wgpu::Buffer,
    bytes: std::ops::Range<u64>,
}

impl Memory {
    /// Asks on Burn's device thread, so that all the tensors cost one trip there.
    pub fn of_all(tensors: Vec<CubeTensor>) -> Result<Vec<Self>> {
        let Some(client) = tensors.first().map(|first| first.client.clone()) else {
            return Ok(Vec::new());
        };
        client.exclusive(|| tensors.into_iter().map(Self::of).collect())?
    }

    fn of(cube: CubeTensor) -> Result<Self> {
        let size = 4 * cube.meta.num_elements() as u64;
        let lease = cube.client.get_resource::<WgpuServer<AutoCompiler>>(cube.handle)?;
        let WgpuResource { buffer, offset, .. } = lease.resource();
        Ok(Self { buffer: buffer.clone(), bytes: *offset..offset + size, _lease: Box::new(lease) })
    }

    pub fn slice(&self) -> wgpu::BufferSlice<'_> {
        self.buffer.slice(self.bytes.clone())
    }
}
