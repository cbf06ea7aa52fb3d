//! Compiling the kernels on a driver that runs none, for its compiler's statistics.

use super::{Workload, cases};
use crate::device::Ceiling;
use crate::{Device, Result};

/// Records a step of the workload or, with none, every case of `check`, on the best adapter, with all that it
/// offers taken unproved. Each kernel is named in a debug record of the log as it is compiled.
pub fn compile(workload: Option<&Workload>) -> Result<()> {
    let device = Device::gpu_within(Ceiling::CompilerOnly)?;
    match workload {
        Some(workload) => workload.with(&device, |steps| steps(1))?,
        None => cases::all().into_iter().try_for_each(|case| (case.run)(&device).map(drop)),
    }
}
