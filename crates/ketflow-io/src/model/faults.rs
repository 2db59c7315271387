//! Turning what goes wrong in a parser into an error that names the file.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ketflow_runtime::{Error, Result, excerpt, interrupt};

/// Runs a step on a file: its errors name the file, and a parser's panic becomes one of them.
pub(crate) fn shielded<T>(name: &str, step: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::format(format!("damaged: {}", message.unwrap_or("its parser gave up"))))
    });
    match outcome {
        Ok(_) | Err(Error::Interrupted) => outcome,
        Err(Error::Memory(cause)) if !cause.starts_with(name) => {
            Err(Error::Memory(format!("{name}: {cause}")))
        }
        Err(error) => {
            // A library may have turned an interruption into an error of its own.
            interrupt::poll()?;
            Err(if name.is_empty() { error } else { error.in_file(name) })
        }
    }
}

/// Another library's complaint about a file, or the error of our own that it is passing on.
pub(crate) fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    let mut cause: Option<&(dyn std::error::Error + 'static)> = Some(&error);
    while let Some(inner) = cause {
        let wrapped =
            inner.downcast_ref::<std::io::Error>().and_then(|io| io.get_ref()?.downcast_ref());
        match wrapped.or_else(|| inner.downcast_ref::<Error>()) {
            Some(Error::Io { error, .. }) => {
                return std::io::Error::new(error.kind(), error.to_string()).into();
            }
            Some(Error::Memory(message)) => return Error::Memory(message.clone()),
            Some(Error::Format { cause, .. }) => return Error::format(cause),
            _ => cause = inner.source(),
        }
    }
    Error::format(format!("cut short or damaged: {error}"))
}

/// The error, with the key of the array that it is about.
pub(crate) fn under_key(key: &str, error: Error) -> Error {
    match error {
        Error::Format { file, cause } if !key.is_empty() => {
            Error::Format { file, cause: format!("array {}: {cause}", excerpt(key)) }
        }
        other => other,
    }
}
