//! Running out of memory. It takes all there is, so it is a program of its own.
#![cfg(all(target_os = "linux", feature = "wgpu-31"))]

use gradwell::wgpu31::{Optimizer, wgpu};
use gradwell::{Adam, Error, OptimizerState, host};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
#[ignore = "needs lavapipe 22, which scripts/test-drivers gives it"]
fn a_full_device_and_a_full_host_are_typed_errors_that_change_nothing() {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let mut on_device = Optimizer::new(&device, &queue, Adam::default()).unwrap();
    let mut on_host = host::Optimizer::new(Adam::default()).unwrap();

    // That driver takes each buffer from the process's address space.
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
    let (before, page) = (getrlimit(Resource::As), rustix::param::page_size() as u64);
    setrlimit(Resource::As, Rlimit { current: Some(pages * page + (1 << 30)), ..before }).unwrap();
    let faults = [&mut *on_device, &mut *on_host].map(overfill);
    setrlimit(Resource::As, before).unwrap();
    assert!(matches!(faults, [Error::OutOfMemory(_), Error::Limit(_)]), "{faults:?}");
}

/// Asks for 4 GiB of state, takes that back, and sees that the earlier state is still there.
fn overfill(state: &mut OptimizerState) -> Error {
    let small = state.add(2).unwrap();
    state.set_moment(small, "exp_avg", &[1.0, 2.0]).unwrap();
    let large = [1 << 25; 16].map(|len| state.add(len).unwrap());
    let fault = state.set_steps(large[0], 1).unwrap_err();
    large.into_iter().for_each(|id| state.remove(id).unwrap());
    state.set_steps(small, 1).unwrap();
    assert_eq!(state.moment(small, "exp_avg").unwrap(), [1.0, 2.0]);
    fault
}
