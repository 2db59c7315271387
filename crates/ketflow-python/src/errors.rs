//! Rust errors as Python exceptions, and Ctrl-C as a Rust error.

mod exit;

use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use coarsetime::Instant;
use ketflow::{Error, interrupt};
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(ketflow._errors, FormatError);
import_exception!(ketflow._errors, RowError);
import_exception!(ketflow._errors, DeviceError);

/// Looking for signals needs the GIL, which another thread may be slow to give up.
const SIGNAL_INTERVAL_MILLIS: u64 = 100;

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
    // A large result would be copied at each level that returned it.
    let mut made = None;
    watched(py, || job().map(|result| made = Some(result)))?;
    Ok(made.expect("the job has succeeded"))
}

fn watched(py: Python<'_>, job: impl FnOnce() -> ketflow::Result<()> + Send) -> PyResult<()> {
    let (outcome, raised) = exit::detach(py, || {
        let signals = Rc::new(Signals::default());
        let watch = signals.clone();
        let run = || interrupt::watching(move || watch.check(), || ketflow::timed(job));
        (catch_unwind(AssertUnwindSafe(run)), signals.raised.take())
    })?;
    if let Some(exception) = raised {
        return Err(exception);
    }
    outcome
        .map_err(|_| PyRuntimeError::new_err("ketflow has hit a bug of its own; see stderr"))?
        .raise()
}

/// One job's look-out for signals.
#[derive(Default)]
struct Signals {
    /// When it last looked, or else the first poll. An exact clock would take a tenth of a small call.
    checked: Cell<Option<Instant>>,
    /// By a handler.
    raised: RefCell<Option<PyErr>>,
}

impl Signals {
    fn check(&self) -> ketflow::Result<()> {
        if exit::is_exiting() || self.raised.borrow().is_some() {
            return Err(Error::Interrupted);
        }
        match self.checked.get() {
            Some(checked) if checked.elapsed().as_millis() < SIGNAL_INTERVAL_MILLIS => {
                return Ok(());
            }
            Some(_) => {
                if let Some(Err(exception)) = Python::try_attach(|py| py.check_signals()) {
                    self.raised.replace(Some(exception));
                    return Err(Error::Interrupted);
                }
            }
            None => {}
        }
        self.checked.set(Some(Instant::now()));
        Ok(())
    }
}
