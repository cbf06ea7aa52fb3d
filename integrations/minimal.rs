//! A whole program on gradwell's `wgpu-30` feature alone: Adam finds the minimum of ½‖x‖².

use gradwell::wgpu30::wgpu::{self, BufferUsages as Usage, util::DeviceExt};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::default();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
    let contents = bytemuck::cast_slice(&[3.0_f32, -2.0]);
    let start = wgpu::util::BufferInitDescriptor { label: None, contents, usage };
    let (x, gradient) = (device.create_buffer_init(&start), device.create_buffer_init(&start));

    let mut adam = gradwell::wgpu30::Optimizer::new(&device, &queue, gradwell::Adam::new(0.1))?;
    let id = adam.add(2)?;
    let mut encoder = device.create_command_encoder(&Default::default());
    for _ in 0..300 {
        encoder.copy_buffer_to_buffer(&x, 0, &gradient, 0, None); // the gradient is x itself
        adam.step(&mut encoder, &[(id, x.slice(..), gradient.slice(..))])?;
    }
    queue.submit([encoder.finish()]);

    // The first moment is a running mean of the gradient, and so of x.
    let mean = adam.moment(id, "exp_avg")?;
    println!("x is near {mean:?} after {} steps", adam.steps(id)?);
    assert!(adam.steps(id)? == 300 && mean.iter().all(|x| x.abs() < 1e-4));
    Ok(())
}
