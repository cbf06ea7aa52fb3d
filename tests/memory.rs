//! Running out of memory. It takes all there is, so it is a program of its own.
#![cfg(all(target_os = "linux", feature = "wgpu-31"))]

use gradwell::wgpu31::{Optimizer, wgpu};
use gradwell::{Adam, Error, host};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
fn a_full_device_and_a_full_host_are_typed_errors_that_change_nothing() {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let mut on_device = Optimizer::new(&device, &queue, Adam::default()).unwrap();
    let mut on_host = host::Optimizer::new(Adam::default()).unwrap();

    // A software adapter takes its memory from the process's address space.
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
    let (before, page) = (getrlimit(Resource::As), rustix::param::page_size() as u64);
    setrlimit(Resource::As, Rlimit { current: Some(pages * page + (1 << 30)), ..before }).unwrap();
    let device_fault = (0..16).find_map(|_| on_device.add(1 << 25).err());
    let host_fault = (0..16).find_map(|_| on_host.add(1 << 25).err());
    setrlimit(Resource::As, before).unwrap();

    for (fault, state) in [(device_fault, &mut *on_device), (host_fault, &mut *on_host)] {
        assert!(matches!(fault, Some(Error::OutOfMemory(_))), "{fault:?}");
        let id = state.add(3).unwrap();
        assert_eq!(state.steps(id).unwrap(), 0);
    }
}
