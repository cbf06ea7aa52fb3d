//! Host memory: refusing a job that will not fit, before the system ends the process for it.

use sysinfo::System;

use crate::{Error, Result};

/// Smaller allocations are not checked: querying the system costs more than they risk.
const MIN_CHECKED_BYTES: f64 = (1 << 26) as f64;
/// The smallest allocation that is checked under a limit on address space, which may be small.
const MIN_CHECKED_BYTES_UNDER_LIMIT: f64 = (1 << 20) as f64;

/// Fails unless `bytes` more bytes of host memory are available. `job` describes what needs them.
pub(crate) fn check_available(bytes: f64, job: impl FnOnce() -> String) -> Result<()> {
    shortfall(bytes)
        .map_or(Ok(()), |shortfall| Err(Error::Limit(format!("{} needs {shortfall}", job()))))
}

pub(crate) fn is_available(bytes: f64) -> bool {
    shortfall(bytes).is_none()
}

/// `len` zeros, or an error where `vec!` would abort the process.
pub(crate) fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len as f64 * size_of::<T>() as f64;
    if let Some(shortfall) = shortfall(bytes) {
        return Err(Error::OutOfMemory(format!("an array needs {shortfall}")));
    }
    let mut zeros =
        bytemuck::allocation::try_zeroed_vec(len).map_err(|()| allocation_error(bytes))?;
    prefer_huge_pages(&mut zeros);
    Ok(zeros)
}

/// Asks for huge pages, as NumPy does. Filling a large array otherwise spends most of its time on page faults.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 1 << 21;
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within `values`, and this advice changes none of its contents.
        _ = unsafe {
            rustix::mm::madvise(start.add(skipped).cast(), len, rustix::mm::Advice::LinuxHugepage)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages<T>(_: &mut [T]) {}

/// A fallible `Vec::reserve`. It grows the vector by an eighth instead of doubling it, so that little
/// address space goes unused.
#[cfg(feature = "files")]
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    if values.capacity() - values.len() >= additional {
        return Ok(());
    }
    grow(values, additional.max(values.len() / 8).max(1 << 10))
}

/// Truncates or zero-pads a vector to `len`, and frees any excess capacity.
#[cfg(feature = "files")]
pub(crate) fn resize<T: Copy + Default>(values: &mut Vec<T>, len: usize) -> Result<()> {
    grow(values, len.saturating_sub(values.len()))?;
    values.resize(len, T::default());
    values.shrink_to_fit();
    Ok(())
}

#[cfg(feature = "files")]
fn grow<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    let bytes = additional as f64 * size_of::<T>() as f64;
    check_available(bytes, || "the rest of the data".into())?;
    values.try_reserve_exact(additional).map_err(|_| allocation_error(bytes))
}

/// Formats a number of bytes in KiB, MiB or GiB.
pub(crate) fn format_size(bytes: f64) -> String {
    match bytes / f64::from(1 << 20) {
        mebibytes @ ..16.0 => format!("{:.0} KiB", mebibytes * 1024.0),
        mebibytes @ ..1024.0 => format!("{mebibytes:.0} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

fn allocation_error(bytes: f64) -> Error {
    Error::OutOfMemory(format!("the host cannot give {}", format_size(bytes)))
}

/// Describes the shortfall, for an error message, if `bytes` is more than is available.
fn shortfall(bytes: f64) -> Option<String> {
    let should_check = bytes >= MIN_CHECKED_BYTES
        || bytes >= MIN_CHECKED_BYTES_UNDER_LIMIT && address_space_limit().is_some();
    let free = should_check.then(available_bytes).flatten()? as f64;
    (bytes > free).then(|| {
        format!("about {} of memory, and {} is free", format_size(bytes), format_size(free))
    })
}

/// The bytes available within the limits of the machine, its container and the process, or `None`
/// if the system does not report them.
fn available_bytes() -> Option<u64> {
    if cfg!(target_family = "wasm") {
        // A browser does not say what is free. This much is the most that one array may take.
        return Some(isize::MAX as u64);
    }
    let mut system = System::new();
    system.refresh_memory();
    let total = Some(system.total_memory()).filter(|&total| total > 0)?;
    // Other systems compress memory and grow their swap, so what they call available is too little.
    let machine = if cfg!(target_os = "linux") { system.available_memory() } else { total };
    // A container's own count of free memory leaves out the file cache, which can be evicted.
    let container = system
        .cgroup_limits()
        .map_or(machine, |group| group.total_memory.saturating_sub(group.rss));
    let free = machine.min(container) + system.free_swap();
    Some(address_space_left().map_or(free, |left| left.min(free)))
}

/// The bytes of address space left under `ulimit -v`, which batch schedulers set.
pub fn address_space_left() -> Option<u64> {
    let limit = address_space_limit()?;
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
    Some(limit.saturating_sub(system.process(pid)?.virtual_memory()))
}

#[cfg(target_os = "linux")]
fn address_space_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::As).current
}

#[cfg(not(target_os = "linux"))]
fn address_space_limit() -> Option<u64> {
    None
}

/// Prefetches the cache line that holds `value`, on targets where stable Rust can.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    prefetch_at(value);
}

/// Prefetches the cache line at an address. The address need not be valid, since nothing is read.
#[inline(always)]
pub(crate) fn prefetch_at<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it changes nothing that a program sees.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}
