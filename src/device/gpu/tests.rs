//! The ways in which wgpu and its drivers go wrong silently.

use super::adapter::open_gpu;
use super::{Gpu, wgpu};
use crate::Error;
use crate::device::op::Op;
use crate::device::{Ceiling, Device};

fn open() -> (Device, wgpu::Device) {
    let gpu: Gpu =
        pollster::block_on(open_gpu(Ceiling::Portable, true, 0)).expect("a wgpu adapter");
    let raw = gpu.device.clone();
    (Device::new(gpu), raw)
}

#[test]
fn a_write_does_not_overtake_recorded_commands() {
    let (device, _) = open();
    let (mut stream, [from, to]) = (device.stream(), [1, 3].map(|len| device.alloc(len).unwrap()));
    for (at, value) in [1.0_f32, 2.0, 3.0].into_iter().enumerate() {
        stream.write(from.all(), &[value]).unwrap();
        stream.record(Op::Drain { from: from.all(), to: to.span(at..at + 1) }).unwrap();
    }
    assert_eq!(stream.read(&[to.all()]).unwrap().wait().unwrap(), [1.0, 2.0, 3.0]);
}

#[test]
fn a_refused_command_buffer_is_an_error_and_not_stale_data() {
    let (device, _) = open();
    let (mut stream, buffer) = (device.stream(), device.alloc(8).unwrap());
    // A copy within one buffer passes until the encoder is finished.
    stream.record(Op::Copy { from: buffer.span(0..4), to: buffer.span(4..8) }).unwrap();
    assert!(matches!(stream.read(&[buffer.all()]), Err(Error::Device(_))));
}

#[test]
fn a_destroyed_device_is_an_error_and_not_stale_data() {
    let (device, raw) = open();
    let (mut stream, buffer) = (device.stream(), device.alloc(8).unwrap());
    raw.destroy();
    let read = stream.read(&[buffer.all()]).and_then(|readback| readback.wait());
    assert!(matches!(read, Err(Error::DeviceLost(_))), "{read:?}");
}

#[test]
fn threads_that_share_a_device_each_get_their_own_values() {
    let (device, _) = open();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let device = &device;
            scope.spawn(move || {
                let (mut stream, buffer) = (device.stream(), device.alloc(1).unwrap());
                for value in (0..200).map(|round| (1000 * thread + round) as f32) {
                    stream.write(buffer.all(), &[value]).unwrap();
                    assert_eq!(stream.read(&[buffer.all()]).unwrap().wait().unwrap(), [value]);
                }
            });
        }
    });
}
