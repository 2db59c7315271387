//! Letting the interpreter exit while daemon threads are in calls.
//!
//! Before 3.14, Python ends a daemon thread that asks for the GIL during exit by unwinding its
//! stack, and that aborts the process if Rust frames are on it. Any job may ask, since releasing
//! another library's array does. So such jobs are interrupted first, and their threads parked.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

const PAUSE: Duration = Duration::from_millis(20);
/// A job that waits for input which never comes must not keep the process alive.
const MOST_PAUSES: usize = 50;

static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();
static RUNNING_JOBS: AtomicUsize = AtomicUsize::new(0);

/// Whether another thread is ending the process.
pub fn is_exiting() -> bool {
    EXITING_THREAD.get().is_some_and(|exiting| *exiting != thread::current().id())
}

/// Runs `job` without the GIL. If the process exits meanwhile, this never returns.
pub fn detach<T: Send>(py: Python<'_>, job: impl FnOnce() -> T + Send) -> PyResult<T> {
    static HOOK: PyOnceLock<()> = PyOnceLock::new();
    HOOK.get_or_try_init(py, || {
        py.import("atexit")?.call_method1("register", (ExitHook::default(),)).map(drop)
    })?;
    RUNNING_JOBS.fetch_add(1, SeqCst);
    Ok(py.detach(|| {
        let outcome = if is_exiting() { None } else { Some(job()) };
        RUNNING_JOBS.fetch_sub(1, SeqCst);
        match outcome {
            Some(outcome) if !is_exiting() => outcome,
            _ => loop {
                thread::park();
            },
        }
    }))
}

/// Acts when `atexit` drops it, which is after all handlers, since those may still need a thread.
#[derive(Default)]
#[pyclass(frozen)]
struct ExitHook {
    was_called: AtomicBool,
}

#[pymethods]
impl ExitHook {
    fn __call__(&self) {
        self.was_called.store(true, SeqCst);
    }
}

impl Drop for ExitHook {
    fn drop(&mut self) {
        // multiprocessing drops the handlers of a forked child without calling them.
        if self.was_called.load(SeqCst) {
            EXITING_THREAD.get_or_init(|| thread::current().id());
            Python::attach(wait_for_jobs);
        }
    }
}

fn wait_for_jobs(py: Python<'_>) {
    let threads = py.import("sys").and_then(|sys| sys.call_method0("_current_frames")?.len());
    // This thread has no Python frame left.
    if matches!(threads, Ok(0)) {
        return;
    }
    py.detach(|| {
        for _ in 0..MOST_PAUSES {
            // The first pause lets a call that is still reading its arguments get to its job.
            thread::sleep(PAUSE);
            if RUNNING_JOBS.load(SeqCst) == 0 {
                break;
            }
        }
    });
}
