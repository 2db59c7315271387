//! Rust errors as Python exceptions, and Ctrl-C as a Rust error.

mod exit;

use std::cell::Cell;
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ketflow::{Error, interrupt};
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(ketflow._errors, FormatError);
import_exception!(ketflow._errors, RowError);
import_exception!(ketflow._errors, DeviceError);

/// Looking for signals needs the GIL, which another thread may be slow to give up.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for ketflow::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

fn exception(error: Error) -> PyErr {
    let message = ketflow::escaped(&error.to_string());
    match error {
        Error::Format { .. } => FormatError::new_err(message),
        Error::Row { row, cause, place, .. } => RowError::new_err((message, row, cause, place)),
        Error::Memory(_) => PyMemoryError::new_err(message),
        Error::Device(_) => DeviceError::new_err(message),
        Error::Io { file, error } => match error.raw_os_error().filter(|_| cfg!(unix)) {
            Some(code) => {
                let text = error.to_string().replace(&format!(" (os error {code})"), "");
                PyOSError::new_err((code, text, file))
            }
            None if error.kind() == ErrorKind::Other => PyOSError::new_err(message),
            None => std::io::Error::new(error.kind(), message).into(),
        },
        _ => PyValueError::new_err(message),
    }
}

/// Runs `job` without the GIL, until it ends, a signal handler raises or the process exits.
pub fn detached<T: Send>(
    py: Python<'_>,
    job: impl FnOnce() -> ketflow::Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(OnceLock::new());
    let seen = raised.clone();
    let outcome = exit::detach(py, || {
        let checked = Cell::new(Instant::now());
        let check = move || {
            if exit::is_exiting() {
                return Err(Error::Interrupted);
            }
            if seen.get().is_none() && checked.get().elapsed() >= SIGNAL_INTERVAL {
                if let Some(Err(exception)) = Python::try_attach(|py| py.check_signals()) {
                    seen.get_or_init(|| exception);
                }
                checked.set(Instant::now());
            }
            seen.get().map_or(Ok(()), |_| Err(Error::Interrupted))
        };
        catch_unwind(AssertUnwindSafe(|| interrupt::watching(check, || ketflow::timed(job))))
    })?;
    if let Some(exception) = raised.get() {
        return Err(exception.clone_ref(py));
    }
    outcome
        .map_err(|_| PyRuntimeError::new_err("ketflow has hit a bug of its own; see stderr"))?
        .raise()
}
