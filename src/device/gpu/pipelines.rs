//! Compiled shaders, made on first use and kept for the device's life.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::{Gpu, wgpu};
use crate::device::kernels::{ARGS_WORDS, Launch, Shader};
use crate::{Error, Result};

pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    /// Of group 0.
    pub layout: wgpu::BindGroupLayout,
}

pub(super) struct Pipelines {
    /// Group 1, without a table and with one. It has the arguments, and a zero that shaders cannot see.
    pub constants: [wgpu::BindGroupLayout; 2],
    compiled: Mutex<HashMap<Shader, Arc<Pipeline>>>,
}

fn entry(
    binding: u32,
    ty: wgpu::BufferBindingType,
    moving: Option<usize>,
) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: moving.is_some(),
            min_binding_size: moving.and_then(|words| wgpu::BufferSize::new(4 * words as u64)),
        },
        count: None,
    }
}

fn storage(binding: u32, writable: bool) -> wgpu::BindGroupLayoutEntry {
    entry(binding, wgpu::BufferBindingType::Storage { read_only: !writable }, None)
}

fn layout(device: &wgpu::Device, entries: &[wgpu::BindGroupLayoutEntry]) -> wgpu::BindGroupLayout {
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}

impl Pipelines {
    pub fn new(device: &wgpu::Device) -> Self {
        let uniform = wgpu::BufferBindingType::Uniform;
        let entries =
            [entry(0, uniform, Some(ARGS_WORDS)), entry(2, uniform, None), storage(1, false)];
        let constants = [layout(device, &entries[..2]), layout(device, &entries)];
        Self { constants, compiled: Mutex::default() }
    }
}

impl Gpu {
    pub(super) fn pipeline(&self, launch: &Launch<'_>) -> Result<Arc<Pipeline>> {
        let mut compiled = self.pipelines.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = compiled.get(&launch.shader) {
            return Ok(pipeline.clone());
        }
        let pipeline = Arc::new(self.compile(launch)?);
        compiled.insert(launch.shader.clone(), pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, launch: &Launch<'_>) -> Result<Pipeline> {
        let label = launch.shader.label();
        log::debug!("compiling {} {:?}", launch.shader.main(), launch.shader.overrides);
        let module = self.shader_module(&label, &launch.shader.text())?;
        // Layouts are explicit, because a derived one drops the bindings that a variant ignores.
        let entries: Vec<_> = launch.bindings.iter().map(|b| storage(b.slot, b.writable)).collect();
        let constants = &self.pipelines.constants[usize::from(!launch.table.is_empty())];
        let overrides = launch.shader.overrides.iter();
        let overrides: Vec<_> = overrides.map(|&(name, value)| (name, f64::from(value))).collect();
        self.guarded(|| {
            let layout = layout(&self.device, &entries);
            let groups = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&layout), Some(constants)],
                immediate_size: 0,
            });
            let raw = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&label),
                layout: Some(&groups),
                module: &module,
                entry_point: Some("main"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &overrides,
                    // Every kernel writes its workgroup memory before reading it.
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            Pipeline { raw, layout }
        })
    }

    fn shader_module(&self, label: &str, text: &str) -> Result<wgpu::ShaderModule> {
        let source = wgpu::ShaderSource::Wgsl(text.into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(label), source };
        let mut module = None;
        // naga would otherwise add a counter to every loop, which keeps drivers from unrolling it.
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..Default::default() };
        // SAFETY: every loop in our shaders counts in integers towards a bound, which a test checks.
        let create = || unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let created = self.guarded(|| module.insert(create()).clone());
        match (created, module) {
            // The error says only that the shader is invalid; the reasons are kept apart.
            (Err(Error::Device(error)), Some(module)) => {
                let info = pollster::block_on(module.get_compilation_info());
                let reasons: Vec<_> = info.messages.into_iter().map(|m| m.message).collect();
                Err(Error::Device(format!("{error}: {}", reasons.join("; "))))
            }
            (created, _) => created,
        }
    }
}
