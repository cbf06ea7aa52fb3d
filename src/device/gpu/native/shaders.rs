//! Hands a shader's text to naga.

use super::super::{Gpu, wgpu};
use crate::device::kernels::Shader;
use crate::{Error, Result};

impl Gpu {
    pub(in super::super) fn shader_module(
        &self,
        label: &str,
        shader: &Shader,
    ) -> Result<wgpu::ShaderModule> {
        let text = shader.text();
        if let Some(callers) = shader.callers_source {
            // The caller's names may collide with the kernel's.
            super::callers_wgsl::check(&text, callers)?;
        }
        let source = wgpu::ShaderSource::Wgsl(text.into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(label), source };
        let mut module = None;
        // naga would otherwise add a counter to every loop, which keeps drivers from unrolling it.
        let force_loop_bounding = shader.callers_source.is_some();
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding, ..Default::default() };
        // SAFETY: every loop in our shaders counts in integers towards a bound, which a test checks. A
        // caller's loops keep their counters.
        let create = || unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let created = self.catch_errors(|| module.insert(create()).clone());
        match (created, module) {
            // The error says only that the shader is invalid; the compiler has the reasons.
            (Err(Error::Device(error)), Some(module)) => {
                let info = pollster::block_on(module.get_compilation_info());
                let reasons: Vec<_> = info.messages.into_iter().map(|m| m.message).collect();
                Err(Error::Device(format!("{error}: {}", reasons.join("; "))))
            }
            (created, _) => created,
        }
    }
}
