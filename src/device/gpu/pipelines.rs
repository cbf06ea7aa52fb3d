//! Compiled shaders, made on first use and kept for the device's life.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::{Gpu, byte_size, wgpu};
use crate::Result;
use crate::device::kernels::{ARGS_WORDS, Launch, Shader};

/// In bind group 1: a launch's arguments, as a uniform with a dynamic offset.
pub(super) const ARGS_BINDING: u32 = 0;
/// In bind group 1: the lookup tables, if the launch has one.
pub(super) const TABLE_BINDING: u32 = 1;
/// In bind group 1: a zero that the shader compiler cannot fold. See `shaders/common/math.wgsl`.
pub(super) const OPAQUE_ZERO_BINDING: u32 = 2;

pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    /// The layout of bind group 0.
    pub layout: wgpu::BindGroupLayout,
}

pub(super) struct Pipelines {
    layout_without_table: wgpu::BindGroupLayout,
    layout_with_table: wgpu::BindGroupLayout,
    compiled: Mutex<HashMap<Shader, Arc<Pipeline>>>,
}

/// A binding with a `dynamic_len` has a dynamic offset, and is that many words long.
fn layout_entry(
    binding: u32,
    ty: wgpu::BufferBindingType,
    dynamic_len: Option<usize>,
) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: dynamic_len.is_some(),
            min_binding_size: dynamic_len.and_then(|words| wgpu::BufferSize::new(byte_size(words))),
        },
        count: None,
    }
}

fn storage_entry(binding: u32, writable: bool) -> wgpu::BindGroupLayoutEntry {
    layout_entry(binding, wgpu::BufferBindingType::Storage { read_only: !writable }, None)
}

fn create_layout(
    device: &wgpu::Device,
    entries: &[wgpu::BindGroupLayoutEntry],
) -> wgpu::BindGroupLayout {
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}

impl Pipelines {
    pub fn new(device: &wgpu::Device) -> Self {
        let uniform = wgpu::BufferBindingType::Uniform;
        let args = layout_entry(ARGS_BINDING, uniform, Some(ARGS_WORDS));
        let zero = layout_entry(OPAQUE_ZERO_BINDING, uniform, None);
        let table = storage_entry(TABLE_BINDING, false);
        Self {
            layout_without_table: create_layout(device, &[args, zero]),
            layout_with_table: create_layout(device, &[args, zero, table]),
            compiled: Mutex::default(),
        }
    }

    /// The layout of bind group 1.
    pub fn argument_layout(&self, has_table: bool) -> &wgpu::BindGroupLayout {
        if has_table { &self.layout_with_table } else { &self.layout_without_table }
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
        log::debug!("compiling {} {:?}", launch.shader.main_file(), launch.shader.overrides);
        let module = self.shader_module(&label, &launch.shader)?;
        // Layouts are explicit, because a derived one drops the bindings that a variant ignores.
        let entries: Vec<_> =
            launch.bindings.iter().map(|b| storage_entry(b.slot, b.writable)).collect();
        let argument_layout = self.pipelines.argument_layout(!launch.lookup_table.is_empty());
        let overrides = launch.shader.overrides.iter();
        let overrides: Vec<_> = overrides.map(|&(name, value)| (name, f64::from(value))).collect();
        self.catch_errors(|| {
            let layout = create_layout(&self.device, &entries);
            let pipeline_layout =
                self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label: None,
                    bind_group_layouts: &[Some(&layout), Some(argument_layout)],
                    immediate_size: 0,
                });
            let raw = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&label),
                layout: Some(&pipeline_layout),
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
}
