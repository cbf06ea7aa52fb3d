//! Hands a shader's text to the browser's compiler.

use super::super::{Gpu, wgpu};
use crate::Result;
use crate::device::kernels::Shader;

impl Gpu {
    pub(in super::super) fn shader_module(
        &self,
        label: &str,
        shader: &Shader,
    ) -> Result<wgpu::ShaderModule> {
        let source = wgpu::ShaderSource::Wgsl(shader.standard_text().into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(label), source };
        self.catch_errors(|| self.device.create_shader_module(descriptor))
    }
}
