//! Open MPI on this machine alone.

use std::process::Command;

/// A job that hangs is ended, with a status of its own.
pub fn mpirun() -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--oversubscribe", "--allow-run-as-root", "--timeout", "900"]);
    let settings = [
        ("pml", "ob1"),
        ("btl", "self,vader"),
        ("btl_vader_single_copy_mechanism", "none"),
        ("oob_tcp_if_include", "lo"),
        ("mpi_yield_when_idle", "1"),
        ("hwloc_base_binding_policy", "none"),
    ];
    command.envs(settings.map(|(name, value)| (format!("OMPI_MCA_{name}"), value)));
    command.envs([("RAYON_NUM_THREADS", "1"), ("LP_NUM_THREADS", "1")]);
    command
}
