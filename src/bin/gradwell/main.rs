//! The `gradwell` command.

mod allocator;
mod bench;
mod check;
mod class_weights;
mod compare;
mod describe;
mod devices;
mod distributed;
mod encoding;
mod escape;
mod inspect;
mod interrupt;
mod output;
mod path;
mod predict;
mod problem;
mod progress;
mod reading;
mod recipe;
mod solver;
mod structure;
mod test_set;
mod threads;
mod train;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use gradwell::Ranks;

/// Trains small networks and linear models on the GPU, through wgpu, or on the CPU.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 when done, 1 when the run failed, 2 for bad input, 130 after Ctrl-C and 143 after kill."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "General")]
struct Global {
    /// Where to run. `auto` takes a hardware GPU, else the CPU; `gpu` takes a software adapter too
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "auto")]
    device: devices::DeviceChoice,
    /// The device memory budget, such as 2GiB. Larger data is streamed, and a .npy is memory-mapped
    #[arg(long, global = true, value_name = "SIZE", value_parser = |given: &str| parse_size::parse_size(given))]
    device_memory: Option<u64>,
    /// Under mpirun: split the rows of `train` among the ranks. With {rank} in DATA, each rank reads its own file
    #[arg(long, global = true)]
    distributed: bool,
    #[arg(skip)]
    ranks: Ranks,
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model
    #[command(subcommand)]
    Train(Train),
    /// Fit a linear model at a sequence of penalties, and choose one by cross-validation
    Path(Box<path::Arguments>),
    /// Print a model's label or value for each row of a file
    Predict(Box<predict::Arguments>),
    /// Describe a saved model: its shape, how it was trained and, if it is linear, its coefficients
    Inspect(inspect::Arguments),
    /// Run several solvers on one linear problem
    Compare(Box<compare::Arguments>),
    /// Time workloads on the GPU and on the CPU
    Bench(bench::Arguments),
    /// Check every kernel on this adapter against the CPU backend
    Check,
    /// List the devices
    Devices,
}

#[derive(Subcommand)]
enum Train {
    /// A fully connected network
    Mlp(Box<train::mlp::Arguments>),
    /// A linear model, to a certified optimum
    Linear(Box<train::linear::Arguments>),
}

/// A usage error that clap cannot detect. It gives exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

fn main() -> ExitCode {
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // With no desktop, the Mesa layer that sorts adapters prints errors. We sort them ourselves.
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let Cli { command, mut global } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage_error) if usage_error.use_stderr() => usage_error.exit(),
        Err(help) => {
            return help
                .print()
                .context(output::STDOUT_ERROR)
                .map_or_else(report_error, |()| ExitCode::SUCCESS);
        }
    };
    output::install_logger();
    threads::init_pool();
    let result = global.join(matches!(command, Command::Train(_))).and_then(|()| {
        let result = run(command, &global);
        distributed::agree_on_result(&global.ranks, result)
    });
    result.map_or_else(report_error, |()| ExitCode::SUCCESS)
}

fn run(command: Command, global: &Global) -> anyhow::Result<()> {
    match command {
        Command::Train(Train::Mlp(arguments)) => train::mlp::run(&arguments, global),
        Command::Train(Train::Linear(arguments)) => train::linear::run(&arguments, global),
        Command::Path(arguments) => path::run(&arguments, global),
        Command::Compare(arguments) => compare::run(&arguments, global),
        Command::Predict(arguments) => predict::run(&arguments, global),
        Command::Bench(arguments) => bench::run(&arguments, global),
        Command::Check | Command::Devices | Command::Inspect(_)
            if global.device_memory.is_some() =>
        {
            Err(BadInput("--device-memory is for train, path, compare, predict and bench".into())
                .into())
        }
        Command::Inspect(arguments) => inspect::run(&arguments, global),
        Command::Check => check::run(global),
        Command::Devices => devices::run(global),
    }
}

/// Prints an error and returns its exit status. A closed pipe counts as success.
fn report_error(error: anyhow::Error) -> ExitCode {
    if error
        .downcast_ref()
        .is_some_and(|e: &std::io::Error| e.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    if let Some(interrupt::Interrupted { status, message }) = error.downcast_ref() {
        output::note(message);
        return ExitCode::from(*status);
    }
    output::note(format_args!("error: {error:#}"));
    let bad_input =
        error.is::<BadInput>() || error.downcast_ref().is_some_and(gradwell::Error::is_bad_input);
    ExitCode::from(if bad_input { 2 } else { 1 })
}
