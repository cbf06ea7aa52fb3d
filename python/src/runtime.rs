//! Runs the library's calls on a pool of threads, while the calling thread lets go of the GIL and listens for Ctrl-C.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use gradwell::Error;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The pool, with the process that its threads live in. A forked child has none of them, and so starts its own. The lock
/// is held only under the GIL, as a fork is, so no child inherits it locked.
static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);

thread_local! {
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Tells a job whether it has been interrupted.
#[derive(Default)]
pub struct Interrupt(AtomicBool);

impl Interrupt {
    pub fn flow(&self) -> ControlFlow<()> {
        if self.0.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Runs `job`, and then raises its warnings. After Ctrl-C it waits for the job to stop, and raises `KeyboardInterrupt`.
pub fn run<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&Interrupt) -> gradwell::Result<T> + Send,
) -> PyResult<T> {
    let pool = pool(py)?;
    let interrupt = &Interrupt::default();
    // A job's callback is calling. It must not wait for another thread, since there may be none.
    if pool.current_thread_index().is_some() {
        return py.detach(|| job(interrupt)).map_err(to_exception);
    }
    let mut signalled = Ok(());
    let outcome = py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                // A thread that waits inside one job may take up another.
                let outer = WARNINGS.take();
                let result = job(interrupt);
                _ = sender.send((result, WARNINGS.replace(outer)));
            });
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
                    Err(mpsc::RecvTimeoutError::Timeout) if signalled.is_ok() => {
                        signalled = Python::attach(|py| py.check_signals());
                        interrupt.0.store(signalled.is_err(), Relaxed);
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    received => break received,
                }
            }
        })
    });
    signalled?;
    let (result, warnings) = outcome.expect("the scope passes on a panic");
    for message in warnings {
        py.import("warnings")?.call_method1("warn", (message, py.get_type::<PyUserWarning>()))?;
    }
    result.map_err(to_exception)
}

pub fn to_exception(error: Error) -> PyErr {
    match error {
        Error::Io { ref cause, .. } => std::io::Error::new(cause.kind(), error.to_string()).into(),
        Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        _ if error.is_bad_input() || matches!(error, Error::Diverged { .. }) => {
            PyValueError::new_err(error.to_string())
        }
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

fn pool(_: Python<'_>) -> PyResult<&'static ThreadPool> {
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = pool.filter(|&(process, _)| process == std::process::id()) {
        return Ok(pool);
    }
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
    // joblib sets the second in its workers, so that together they do not outnumber the cores.
    let threads = ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok());
    let built = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    let built = built.map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?;
    Ok(pool.insert((std::process::id(), Box::leak(Box::new(built)))).1)
}

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("gradwell")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}
